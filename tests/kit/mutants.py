"""Inputs that are nearly right. The seed is fixed, unless scripts/fuzz gives another."""

import contextlib
import copy
import os
import random
import time

SEED = int(os.environ.get("FUZZ_SEED", "0"))
SECONDS = float(os.environ.get("FUZZ_SECONDS", "0"))
ODD = [
    "\0",
    "\r",
    "\r\n",
    "\n",
    "\t",
    " ",
    "\ufeff",
    "\x1b",
    "\x85",
    "\u2028",
    "\xa0",
    "é",
    "İ",
    "😀",
    "٣",
    "²",
    "\udc80",
]
ATOMS = [
    None, True, False, 0, -1, 1, 2**31, 2**63, -(2**70), 1.5, 1e308, "", " ", "x", "\0", "a\nb", "\ud800", "\udc80",
    "😀", "*", "(", "[", "{", "~x", "%s", "x" * 5000, [], [None], [[]], [1], [""], ["\0"], ["\ud800"], {}, {"": None},
    {"x": {}}, {"\0": "\0"}, {"a=b": "\ud800"},
]  # fmt: skip


def rounds(quick):
    """A source of chance for each round: `quick` of them, or as many as a long run has time for."""
    deadline, done = time.monotonic() + SECONDS, 0
    while done < quick or time.monotonic() < deadline:
        yield random.Random(f"{SEED} {done}")
        done += 1
    if SECONDS:
        print(f" {done:,} rounds ", end="")


@contextlib.contextmanager
def given(value):
    """A failure in here names its input."""
    try:
        yield value
    except BaseException as error:
        error.add_note(f"With seed {SEED}, the input was {ascii(value)[:4000]}")
        raise


def garbled(chance, text, tokens):
    for _ in range(chance.choice([1, 1, 2, 3, 8])):
        start = chance.randint(0, len(text))
        end = start + chance.choice([0, 0, 1, 1, 3, 20])
        there = chance.randint(0, len(text))
        piece = chance.choice([*(chance.choice(tokens) for _ in range(3)), chance.choice(ODD), "", text[there:][:15]])
        text = text[:start] + piece * chance.choice([1, 1, 1, 1, 2, 40]) + text[end:]
    return text


def misshapen(chance, value):
    """JSON with a few of its values replaced, dropped, swapped or spoilt."""
    top = [copy.deepcopy(value)]
    for _ in range(chance.choice([1, 1, 2, 3])):
        places = list(_places(top))
        (holder, key), (other, its_key) = chance.choice(places), chance.choice(places)
        move = chance.randrange(6)
        if move == 0 and holder is not top:
            del holder[key]
        elif move == 1:
            holder[key] = copy.deepcopy(other[its_key])
        elif move == 2 and isinstance(holder[key], str):
            holder[key] += chance.choice([*ODD, "\ud800", "(", "x" * 300])
        else:
            holder[key] = copy.deepcopy(chance.choice(ATOMS))
    return top[0]


def _places(holder):
    for key in holder if isinstance(holder, dict) else range(len(holder)):
        yield holder, key
        if isinstance(holder[key], dict | list):
            yield from _places(holder[key])


def as_bytes(text):
    return text.encode("utf-8", "surrogateescape")
