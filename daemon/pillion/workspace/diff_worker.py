"""Diffs that never hold up the event loop. Run as a program, this is the worker for one hard diff."""

import asyncio
import contextlib
import pickle
import sys

from pillion.errors import PillionError
from pillion.text.content import Text
from pillion.text.diff import Change, Lines, diff, quick_diff

_workers = asyncio.Semaphore(2)
_LARGE = 1_000_000  # Characters.
_SLICE = 20_000  # Lines.
_TURNS_FOR_A_CALL = 8  # From its bytes coming in to its answer going out, a call takes several turns of the loop.


async def yield_if_large(*sides: Text | Lines | str | None) -> None:
    """Between two steps on a large text, let whoever waits be served. A small one never waits here."""
    texts = (side.raw if isinstance(side, Text) else side for side in sides if side)
    if any(len(text) > (_LARGE if isinstance(text, str) else _SLICE) for text in texts):
        for _ in range(_TURNS_FOR_A_CALL):
            await asyncio.sleep(0)


async def lines_of(text: Text) -> Lines:
    await yield_if_large(text)
    return text.lines


async def changes_between(old: Lines, new: Lines) -> list[Change]:
    if old is new:
        return []
    await yield_if_large(old, new)
    changes = quick_diff(old, new)
    if changes is None:
        changes = [Change(start, end, new[at : at + count]) for start, end, at, count in await _in_worker(old, new)]
    await yield_if_large(old, new)
    return changes


async def _in_worker(old: Lines, new: Lines) -> list[tuple[int, int, int, int]]:
    async with _workers:
        # A thread would still hold the GIL.
        pipe = asyncio.subprocess.PIPE
        worker = await asyncio.create_subprocess_exec(sys.executable, "-Pm", __name__, stdin=pipe, stdout=pipe)
        assert worker.stdin
        try:
            with contextlib.suppress(ConnectionError):
                for side, lines in enumerate((old, new)):
                    for start in range(0, len(lines), _SLICE):
                        worker.stdin.write(pickle.dumps((side, "\n".join(lines[start : start + _SLICE]))))
                        await worker.stdin.drain()
            worker.stdin.close()
            reply, _ = await worker.communicate()
        finally:
            if worker.returncode is None:
                worker.kill()
    if worker.returncode:
        raise PillionError(f"the process that compares large files ended with status {worker.returncode}.")
    return list(pickle.loads(reply))


def _work() -> None:
    sides: tuple[Lines, Lines] = ([], [])
    with contextlib.suppress(EOFError):
        while True:
            side, text = pickle.load(sys.stdin.buffer)
            sides[side].extend(text.split("\n"))
    places, shift = [], 0
    for change in diff(*sides):
        places.append((change.start, change.end, change.start + shift, len(change.lines)))
        shift += change.growth
    pickle.dump(places, sys.stdout.buffer)


if __name__ == "__main__":
    _work()
