"""A command's arguments, split as getopt would."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from pillion.policy.shell.words import Word


@dataclass(slots=True)
class Arguments:
    options: list[tuple[str, Word | None]] = field(default_factory=list)
    operands: list[Word] = field(default_factory=list)

    @classmethod
    def of(cls, words: Sequence[Word], valued: str = "") -> "Arguments":
        """`valued` lists the options that take a value."""
        found, takes_value, rest = cls(), valued.split(), iter(words)
        for word in rest:
            if word.text == "--":
                found.operands += rest
            elif word.text.startswith("--"):
                name, equals, value = word.text.partition("=")
                following = next(rest, None) if not equals and name in takes_value else None
                found.options.append((name, replace(word, text=value) if equals else following))
            elif word.text.startswith("-") and word.text != "-":
                for index, letter in enumerate(word.text[1:], 2):
                    if f"-{letter}" in takes_value:
                        value = word.text[index:]
                        found.options.append((f"-{letter}", replace(word, text=value) if value else next(rest, None)))
                        break
                    found.options.append((f"-{letter}", None))
            else:
                found.operands.append(word)
        return found

    def has(self, names: str) -> bool:
        return any(_is_one_of(name, names) for name, _ in self.options)

    def values(self, names: str) -> list[Word]:
        return [value for name, value in self.options if value and _is_one_of(name, names)]

    def has_only(self, names: str) -> bool:
        return {name for name, _ in self.options} <= set(names.split())


def _is_one_of(name: str, names: str) -> bool:
    """GNU programs and git take any start of a long option for the whole of it."""
    return any(one.startswith(name) if name.startswith("--") else one == name for one in names.split())
