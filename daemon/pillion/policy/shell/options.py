"""A command's arguments, split as getopt would."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from pillion.policy.shell.words import Word


@dataclass(slots=True)
class Arguments:
    """A command's options, each with its value if it has one, and its operands.

    Every method takes a set of options as one string, separated by spaces, such as `"-r -R --recursive"`.
    """

    options: list[tuple[str, Word | None]] = field(default_factory=list)
    operands: list[Word] = field(default_factory=list)

    @classmethod
    def of(cls, words: Sequence[Word], valued: str = "") -> "Arguments":
        """Split the words after a program's name. `valued` lists the options that take a value."""
        arguments = cls()
        takes_value = valued.split()
        remaining = iter(words)
        for word in remaining:
            if word.text == "--":
                arguments.operands.extend(remaining)
            elif word.text.startswith("--"):
                name, equals, attached = word.text.partition("=")
                if equals:
                    arguments.options.append((name, replace(word, text=attached)))
                elif name in takes_value:
                    arguments.options.append((name, next(remaining, None)))
                else:
                    arguments.options.append((name, None))
            elif word.text.startswith("-") and word.text != "-":
                # Short options can be grouped. One that takes a value gets the rest of the word, or else the next word.
                for index in range(1, len(word.text)):
                    name = f"-{word.text[index]}"
                    if name in takes_value:
                        attached = word.text[index + 1 :]
                        value = replace(word, text=attached) if attached else next(remaining, None)
                        arguments.options.append((name, value))
                        break
                    arguments.options.append((name, None))
            else:
                arguments.operands.append(word)
        return arguments

    def has(self, names: str) -> bool:
        return any(_is_one_of(name, names) for name, _ in self.options)

    def values(self, names: str) -> list[Word]:
        return [value for name, value in self.options if value and _is_one_of(name, names)]

    def has_only(self, names: str) -> bool:
        """Whether every option is one of `names`, spelled in full. Unlike `has`, this accepts no abbreviation."""
        return {name for name, _ in self.options} <= set(names.split())


def _is_one_of(name: str, names: str) -> bool:
    if name.startswith("--"):  # GNU programs and git accept any prefix of a long option.
        return any(candidate.startswith(name) for candidate in names.split())
    return name in names.split()
