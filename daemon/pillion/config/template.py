"""A skill's text: its arguments, its variables and its inline commands."""

import re
import shlex
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

from pillion.errors import PillionError

_SHELL = re.compile(r"^[ \t]*+```![ \t]*+\n((?:(?![ \t]*+```).*+\n)*+)[ \t]*+```|(?<!\S)!`([^`\n]++)`", re.MULTILINE)
_PLACE = re.compile(r"(\\?)\$(?:ARGUMENTS\[([0-9]{1,6})\]|([0-9]{1,6})(?!\w)|\{(\w+)\}|([A-Za-z_]\w*))")
_WORD = re.compile(r""""([^"]*+)"(?!\S)|'([^']*+)'(?!\S)|(\S++)""")
_SYNTAX = re.compile(r"""\\[^']|\\|\$\(|\$'|<<|(?<![^\s;&|(])#|['"()`\n]""")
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
            pieces += [body[at : found.start()], Shell((found[1] or found[2] or "").strip(), line)]
            at, line = found.end(), line + found[0].count("\n")
        return cls((*pieces, body[at:]), tuple(names))

    def filled(self, arguments: str, variables: Mapping[str, str]) -> list[str | Shell]:
        """Arguments that it has no place for are added at its end."""
        arguments = arguments.strip()
        words = [double or single or bare for double, single, bare in _WORD.findall(arguments)]
        is_used = False

        def fill(text: str, write: Callable[[str, Sequence[str], str], str]) -> str:
            def place(found: re.Match[str]) -> str:
                nonlocal is_used
                index, name = found[2] or found[3], found[4] or found[5]
                if found[4] in variables:
                    whole, parts = variables[name], [variables[name]]
                elif name == "ARGUMENTS":
                    whole, parts = arguments, words
                elif name in self.names or (index and int(index) < len(words)):
                    parts = words[int(index) if index else self.names.index(name) :][:1]
                    whole = "".join(parts)
                else:
                    return found[0]
                if found[1]:
                    return found[0][1:]
                is_used |= found[4] not in variables
                return write(whole, parts, text[: found.start()])

            return _PLACE.sub(place, text)

        pieces = [
            fill(piece, lambda whole, *_: whole)
            if isinstance(piece, str)
            else Shell(fill(piece.command, _quoted), piece.line)
            for piece in self.pieces
        ]
        return pieces if is_used or not arguments else [*pieces, f"\n\nARGUMENTS: {arguments}"]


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
    return "((" if "((" in before or before.endswith("$") else opened[-1]
