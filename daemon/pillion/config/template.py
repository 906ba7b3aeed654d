"""The body of a skill, with its placeholders and inline shell commands.

A placeholder is `$ARGUMENTS`, `$ARGUMENTS[0]`, `$0`, a named argument such as `$file`, or a variable such as
`${CLAUDE_SKILL_DIR}`. A backslash before one keeps it as text. A value that goes into an inline command is quoted for
its place in that command, so that the shell never runs it.
"""

import re
import shlex
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from pillion.config.frontmatter import BadPage
from pillion.errors import PillionError

_MAX_COMMAND_LENGTH = 10_000
# Either a block that opens with ```! or a span such as !`git status`.
_INLINE_COMMAND = re.compile(
    r"^[ \t]*+```![ \t]*+\n((?:(?![ \t]*+```).*+\n)*+)[ \t]*+```|(?<!\S)!`([^`\n]++)`", re.MULTILINE
)
_PLACEHOLDER = re.compile(
    r"""
    (?P<escape>\\?) \$
    (?: ARGUMENTS\[ (?P<subscript>[0-9]{1,6}) \]
      | (?P<number>[0-9]{1,6}) (?!\w|\.[0-9])  # `$0.25` is a price.
      | \{ (?P<braced>\w+) \}
      | (?P<bare>[A-Za-z_]\w*)
    )
    """,
    re.VERBOSE,
)
_ARGUMENT = re.compile(r""""([^"]*+)"(?!\S)|'([^']*+)'(?!\S)|(\S++)""")
_SHELL_TOKEN = re.compile(r"""\\[^']|\\|\$\(|\$'|<<|(?<![^\s;&|(])#|['"()`\n]""")
# Arithmetic runs the commands in `a[$(…)]` whatever the quotes, and these may be arithmetic.
_MAYBE_ARITHMETIC = re.compile(r"\(\(|\$\[|\[\[|\$\{[^{}]*+\Z|\w\[[^\[\]]*+\Z|\$\Z")
_HARMLESS = re.compile(r"[\w@%+=:,./ -]*")


@dataclass(frozen=True, slots=True)
class Shell:
    """An inline command, whose output takes its place in the skill's text."""

    command: str
    line: int


@dataclass(frozen=True, slots=True)
class Template:
    """A skill's body, split into text and inline commands.

    The commands are found before any argument goes in, so no argument and no output can add one.
    """

    pieces: tuple[str | Shell, ...]
    names: tuple[str, ...] = ()  # Of its arguments, in order.

    @classmethod
    def of(cls, body: str, names: Sequence[str] = (), first_line: int = 1) -> "Template":
        if "!`" not in body and "`!" not in body:  # This saves a slow search of most bodies.
            return cls((body,), tuple(names))
        pieces: list[str | Shell] = []
        offset = 0
        line = first_line
        for found in _INLINE_COMMAND.finditer(body):
            line += body.count("\n", offset, found.start())
            if len(found[0]) > _MAX_COMMAND_LENGTH:
                raise BadPage(line, f"an inline command is longer than {_MAX_COMMAND_LENGTH:,} characters")
            command = found[1] or found[2] or ""
            pieces += [body[offset : found.start()], Shell(command.strip(), line)]
            offset = found.end()
            line += found[0].count("\n")
        return cls((*pieces, body[offset:]), tuple(names))

    def filled(self, arguments: str, variables: Mapping[str, str]) -> list[str | Shell]:
        """Return the pieces with their placeholders filled in.

        If any argument has no placeholder, all the arguments are added at the end, so that none is lost.
        """
        arguments = arguments.strip()
        filler = _Filler(arguments, self.names, variables)
        pieces: list[str | Shell] = []
        for piece in self.pieces:
            if isinstance(piece, Shell):
                pieces.append(Shell(filler.fill(piece.command, is_command=True), piece.line))
            else:
                pieces.append(filler.fill(piece, is_command=False))
        if filler.unused:
            pieces.append(f"\n\nARGUMENTS: {arguments}")
        return pieces


@dataclass(frozen=True, slots=True)
class _Value:
    """What a placeholder stands for."""

    text: str
    words: Sequence[str]  # The same, as separate words for a command line.
    indexes: Sequence[int] = ()  # The arguments that it uses.


class _Filler:
    """Fills in placeholders for one use of a skill, and tracks which arguments have not been used."""

    def __init__(self, arguments: str, names: Sequence[str], variables: Mapping[str, str]) -> None:
        self._arguments = arguments
        self._words = [double or single or bare for double, single, bare in _ARGUMENT.findall(arguments)]
        self._names = names
        self._variables = variables
        self.unused = set(range(len(self._words)))

    def fill(self, text: str, *, is_command: bool) -> str:
        def replacement(found: re.Match[str]) -> str:
            value = self._look_up(found)
            if value is None:
                return found[0]
            if found["escape"]:
                return found[0][1:]
            self.unused.difference_update(value.indexes)
            return _quoted(value, text[: found.start()]) if is_command else value.text

        return _PLACEHOLDER.sub(replacement, text)

    def _look_up(self, found: re.Match[str]) -> _Value | None:
        """Return the value of a placeholder, or None if it stands for nothing and is ordinary text."""
        name = found["braced"] or found["bare"]
        number = found["subscript"] or found["number"]
        if found["braced"] in self._variables:
            return _Value(self._variables[name], [self._variables[name]])
        if name == "ARGUMENTS":
            return _Value(self._arguments, self._words, range(len(self._words)))
        if name in self._names:
            return self._argument(self._names.index(name)) or _Value("", [])
        if number:
            return self._argument(int(number))
        return None

    def _argument(self, index: int) -> _Value | None:
        if index >= len(self._words):
            return None
        return _Value(self._words[index], [self._words[index]], [index])


def _quoted(value: _Value, before: str) -> str:
    """Quote `value` so that the shell takes it literally when it follows `before`."""
    match _shell_context(before):
        case "'":
            return value.text.replace("'", "'\\''")
        case '"':
            return re.sub(r'([\\"$`])', r"\\\1", value.text)
        case "(":
            return shlex.join(value.words)
    if not _HARMLESS.fullmatch(value.text):
        raise PillionError("an inline command has no safe place for such an argument. Use letters and digits alone.")
    return value.text


def _shell_context(before: str) -> str:
    """Return the shell construct that is open at the end of `before`.

    The result is a quote character inside quotes, and `(` among plain words. Anything else means a construct in which
    quoting is not known to be safe, such as a comment, backticks, a here-document or arithmetic.
    """
    stack = ["("]
    for found in _SHELL_TOKEN.finditer(before):
        token = found[0]
        context = stack[-1]
        if context == "'":
            if token.endswith("'"):
                stack.pop()
        elif context == "#":
            if token.endswith("\n"):
                stack.pop()
        elif token == "`":
            return token
        elif token == "$(":
            stack.append("(")
        elif context == '"':
            if token == '"':
                stack.pop()
        elif token in ("<<", "$'", "\\"):
            return token
        elif token in ("(", "'", '"', "#"):
            stack.append(token)
        elif token == ")" and len(stack) > 1:
            stack.pop()
    return "((" if _MAYBE_ARITHMETIC.search(before) else stack[-1]
