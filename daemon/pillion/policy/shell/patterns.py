"""`Bash(...)` rules, each matched against one simple command."""

import fnmatch
import os
import re
import shlex
from collections.abc import Iterator, Sequence

from pillion.policy.shell import git
from pillion.policy.shell.words import Word
from pillion.policy.shell.wrappers import possible_commands

# With these, the first words say what runs, so "always allow" can cover other arguments.
_FAMILIES = re.compile(
    r"git (add|commit|switch)|(npm|pnpm|yarn|bun) test|(npm|pnpm|yarn|bun) run \w[\w:.-]*|pytest|python3? -m pytest"
    r"|mypy|tsc|ruff (check|format)|cargo (build|check|test|clippy|fmt)|go (build|test|vet)"
)


def spelled(words: Sequence[Word]) -> str:
    """The words, quoted in one way only, so that a rule for two words never covers one with a space in it."""
    return " ".join(map(_spelled, words))


def _spelled(word: Word) -> str:
    if not word.is_known:
        return word.text if word.text == "…" else f'"{word.text}"'
    return word.text if word.pattern or re.fullmatch(r"[\w@%+=:,./~^-]+", word.text) else shlex.quote(word.text)


def matches(specifier: str, command: str) -> bool:
    pattern = f"{specifier[:-2]} *" if specifier.endswith(":*") else specifier
    if pattern.endswith(" *") and pattern.count("*") == 1 and command == pattern[:-2]:
        return True
    # fnmatch takes linear time however many stars a repository's rule has.
    return fnmatch.fnmatchcase(command, re.sub(r"([?\[])", r"[\1]", pattern))


def forms(words: Sequence[Word]) -> Iterator[Sequence[Word]]:
    """Each way to write what the command may run, for deny and ask rules."""
    for command in possible_commands(words):
        name = Word(os.path.basename(command[0].text), command[0].is_known)
        yield command
        yield [name, *command[1:]]
        if name.text == "git":
            yield [name, *git.subcommand(command[1:])]


def catches(specifier: str, words: Sequence[Word]) -> bool:
    plain = " ".join(word.text for word in words)
    return (
        matches(specifier, spelled(words))
        or matches(specifier, plain)
        or matches(re.sub("['\"]", "", specifier), plain)
    )


def might_catch(specifier: str, words: Sequence[Word]) -> bool:
    """Whether words that are not known yet could make the rule match."""
    first = next((index for index, word in enumerate(words) if not word.is_known), None)
    if first is None:
        return False
    known = "".join(f"{word.text} " for word in words[:first])
    fixed, star, _ = specifier.replace(":*", " *").partition("*")
    return f"{fixed} ".startswith(known) or (bool(star) and known.startswith(fixed))


def exact_rule(command: str) -> tuple[str, ...]:
    """Nothing if it would allow more than the command, as a star would."""
    return () if re.search(r"[*\n…]", command) or not command else (f"Bash({command})",)


def family_rule(command: str) -> tuple[str, ...]:
    family = _FAMILIES.match(command)
    if family and command[family.end() : family.end() + 1] in ("", " "):
        return (f"Bash({family[0]} *)",)
    return ()
