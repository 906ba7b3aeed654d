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
    """The words as text, in one standard quoting, so that a rule for two words never covers one word with a space."""
    return " ".join(map(_quoted, words))


def _quoted(word: Word) -> str:
    if not word.is_known:
        return word.text if word.text == "…" else f'"{word.text}"'
    if word.pattern or re.fullmatch(r"[\w@%+=:,./~^-]+", word.text):
        return word.text
    return shlex.quote(word.text)


def matches(specifier: str, command: str) -> bool:
    """Whether a rule's specifier matches a command's text. `ls:*` means `ls *`, and both match a bare `ls` too."""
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
    """Whether a deny or ask rule matches the command, however the rule or the command is quoted."""
    plain = " ".join(word.text for word in words)
    return (
        matches(specifier, spelled(words))
        or matches(specifier, plain)
        or matches(re.sub("['\"]", "", specifier), plain)
    )


def might_catch(specifier: str, words: Sequence[Word]) -> bool:
    """Whether a deny or ask rule could match the command, once its unknown words have their values."""
    first_unknown = next((index for index, word in enumerate(words) if not word.is_known), None)
    if first_unknown is None:
        return False
    known = "".join(f"{word.text} " for word in words[:first_unknown])
    fixed, star, _ = specifier.replace(":*", " *").partition("*")
    return f"{fixed} ".startswith(known) or (bool(star) and known.startswith(fixed))


def exact_rule(command: str) -> tuple[str, ...]:
    """The allow rule for just this command, or none if a rule would allow more, as one with a star would."""
    if not command or re.search(r"[*\n…]", command):
        return ()
    return (f"Bash({command})",)


def family_rule(command: str) -> tuple[str, ...]:
    """The allow rule for this command with any arguments, such as `Bash(npm test *)`, or none if that is too broad."""
    family = _FAMILIES.match(command)
    if family and command[family.end() : family.end() + 1] in ("", " "):
        return (f"Bash({family[0]} *)",)
    return ()
