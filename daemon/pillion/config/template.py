"""A skill's text: its arguments, its variables and its inline commands."""

import re
import shlex
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from pillion.config.frontmatter import BadPage
from pillion.errors import PillionError

_MAX_COMMAND_LENGTH = 10_000
_SHELL = re.compile(r"^[ \t]*+```![ \t]*+\n((?:(?![ \t]*+```).*+\n)*+)[ \t]*+```|(?<!\S)!`([^`\n]++)`", re.MULTILINE)
# `$0.25` is a price.
_PLACE = re.compile(r"(\\?)\$(?:ARGUMENTS\[([0-9]{1,6})\]|([0-9]{1,6})(?!\w|\.[0-9])|\{(\w+)\}|([A-Za-z_]\w*))")
_WORD = re.compile(r""""([^"]*+)"(?!\S)|'([^']*+)'(?!\S)|(\S++)""")
_SYNTAX = re.compile(r"""\\[^']|\\|\$\(|\$'|<<|(?<![^\s;&|(])#|['"()`\n]""")
# Arithmetic runs the commands in `a[$(…)]` whatever the quotes, and these may be arithmetic.
_EVALUATED = re.compile(r"\(\(|\$\[|\[\[|\$\{[^{}]*+\Z|\w\[[^\[\]]*+\Z|\$\Z")
_HARMLESS = re.compile(r"[\w@%+=:,./ -]*")


@dataclass(frozen=True, slots=True)
class Shell:
    command: str
    line: int


@dataclass(frozen=True, slots=True)
class Template:
    """Commands are found before arguments go in, so no argument and no output can add one."""

    pieces: tuple[str | Shell, ...]
    names: tuple[str, ...] = ()  # Of its arguments, in order.

    @classmethod
    def of(cls, body: str, names: Sequence[str] = (), first_line: int = 1) -> "Template":
        pieces: list[str | Shell] = []
        at, line = 0, first_line
        for found in _SHELL.finditer(body) if "!`" in body or "`!" in body else ():
            line += body.count("\n", at, found.start())
            if len(found[0]) > _MAX_COMMAND_LENGTH:
                raise BadPage(line, f"an inline command is longer than {_MAX_COMMAND_LENGTH:,} characters")
            pieces += [body[at : found.start()], Shell((found[1] or found[2] or "").strip(), line)]
            at, line = found.end(), line + found[0].count("\n")
        return cls((*pieces, body[at:]), tuple(names))

    def filled(self, arguments: str, variables: Mapping[str, str]) -> list[str | Shell]:
        """If it has no place for one of the arguments, they are all added at its end."""
        arguments = arguments.strip()
        words = [double or single or bare for double, single, bare in _WORD.findall(arguments)]
        unplaced = set(range(len(words)))

        def fill(text: str, *, is_command: bool = False) -> str:
            def place(found: re.Match[str]) -> str:
                index, name = found[2] or found[3], found[4] or found[5]
                if found[4] in variables:
                    whole, parts, placed = variables[name], [variables[name]], range(0)
                elif name == "ARGUMENTS":
                    whole, parts, placed = arguments, words, range(len(words))
                elif name in self.names or (index and int(index) < len(words)):
                    at = int(index) if index else self.names.index(name)
                    whole, parts, placed = "".join(words[at : at + 1]), words[at : at + 1], range(at, at + 1)
                else:
                    return found[0]
                if found[1]:
                    return found[0][1:]
                unplaced.difference_update(placed)
                return _quoted(whole, parts, text[: found.start()]) if is_command else whole

            return _PLACE.sub(place, text)

        pieces = [
            fill(piece) if isinstance(piece, str) else Shell(fill(piece.command, is_command=True), piece.line)
            for piece in self.pieces
        ]
        return [*pieces, f"\n\nARGUMENTS: {arguments}"] if unplaced else pieces


def _quoted(whole: str, words: Sequence[str], before: str) -> str:
    """The text, written so that the shell takes it as text where it stands."""
    match _setting(before):
        case "'":
            return whole.replace("'", "'\\''")
        case '"':
            return re.sub(r'([\\"$`])', r"\\\1", whole)
        case "(":
            return shlex.join(words)
    if not _HARMLESS.fullmatch(whole):
        raise PillionError("an inline command has no safe place for such an argument. Use letters and digits alone.")
    return whole


def _setting(before: str) -> str:
    """What is open at the end of `before`: a quote, `(` for plain words, or anything else for what is not followed."""
    opened = ["("]
    for token in (found[0] for found in _SYNTAX.finditer(before)):
        inside = opened[-1]
        if inside in ("'", "#"):
            if token.endswith("'" if inside == "'" else "\n"):
                opened.pop()
        elif token == "`" or (inside == "(" and token in ("<<", "$'", "\\")):
            return token
        elif token == inside == '"' or (token == ")" and inside == "(" and len(opened) > 1):
            opened.pop()
        elif token == "$(" or (inside == "(" and token in ("(", "'", '"', "#")):
            opened.append(token[-1])
    return "((" if _EVALUATED.search(before) else opened[-1]
