"""tree-sitter's reading of a shell command, and the places where bash would read it otherwise."""

import re
from collections.abc import Iterator
from functools import cache
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from tree_sitter import Language, Node

_SPACE = re.compile(rb"(?:[ \t\n]|(?<=[ \t])\\\n|\\\n(?=[ \t]))*")
_ONE_LINE = ("command", "file_redirect", "concatenation", "variable_assignment", "declaration_command")
_OPAQUE = {
    "arithmetic_expansion": "arithmetic",
    "c_style_for_statement": "arithmetic",
    "((": "arithmetic",
    "subscript": "an array",
    "array": "an array",
    "function_definition": "a function",
    "extglob_pattern": "a pattern",
}
SIMPLE_TEST = re.compile(r"""\[\[? +(! +)?-[defLnrswxz] +([\w./-]+|"\$?[\w./-]+") +\]\]?""")


@cache
def _language() -> "Language":
    import tree_sitter
    import tree_sitter_bash

    return tree_sitter.Language(tree_sitter_bash.language())


def parse(source: bytes) -> "Node":
    import tree_sitter

    return tree_sitter.Parser(_language()).parse(source).root_node


def text_of(node: "Node") -> str:
    return (node.text or b"").decode(errors="replace")


def doubts(top: "Node", source: bytes) -> Iterator[str]:
    """What in the tree could hide a command or a word."""
    if source[: top.start_byte].strip(b" \t\n") or source[top.end_byte :].strip(b" \t\n"):
        yield "unusual spacing"
    if re.search(rb"\{\w+\}[<>]", source):
        yield "a redirect that sets a variable"
    pending = [top]
    while pending:
        node = pending.pop()
        pending += node.children
        if doubt := _doubt(node, source):
            yield doubt


def _doubt(node: "Node", source: bytes) -> str | None:
    match node.type:
        case kind if kind in _OPAQUE:
            return _OPAQUE[kind]
        case "expansion" if not re.fullmatch(r"\$\{\w+\}", text_of(node)):
            return "a parameter expansion"
        case "test_command" if not SIMPLE_TEST.fullmatch(text_of(node)):
            return "a test"
        case "command_substitution" if re.match(r"\s*\$?`.*[\\`#'\"].*`", text_of(node), re.DOTALL):
            return "quoting inside backquotes"
        case "word" if re.search(r"[ \t\n`;&|<>()'\"]", re.sub(r"\\.", "", text_of(node))):
            return "unusual spacing"
        case "string_content" if re.search(r"`|\$[({\[]", re.sub(r"\\.", "", text_of(node))):
            return "a substitution"
        case "string" if "$\\\n" in text_of(node):
            return "a substitution"
        case "ansi_c_string" if "\\'" in text_of(node):
            return "unusual quoting"
        case "comment" if not re.search(rb"(^|[^\\][ \t\n;]|^[ \t\n])\Z", source[: node.start_byte]):
            return "unusual spacing"
        case "heredoc_redirect" if not is_plain_heredoc(node, source):
            return "a here-document that is expanded"
        case "string" | "heredoc_body" | "heredoc_redirect":
            return None
    edges = [node.start_byte, *(edge for child in node.children for edge in child.byte_range), node.end_byte]
    for start, end in zip(edges[::2], edges[1::2], strict=True) if node.children else ():
        gap = source[start:end]
        if not _SPACE.fullmatch(gap) or (node.type in _ONE_LINE and b"\n" in gap.replace(b"\\\n", b"")):
            return "unusual spacing"
    return None


def is_plain_heredoc(node: "Node", source: bytes) -> bool:
    """Whether it ends on the line where bash would end it, and holds nothing that bash would expand."""
    parts = {child.type: child for child in node.children}
    start, end = parts.get("heredoc_start"), parts.get("heredoc_end")
    if not start or not end or not (opening := re.fullmatch(r"""(['"]?)(\w+)\1""", text_of(start))):
        return False
    first, *lines = source[start.end_byte : end.end_byte].decode(errors="replace").split("\n")
    lines = [line.lstrip("\t") for line in lines] if "<<-" in parts else lines
    beside = [child for child in node.children if not child.type.startswith("heredoc_")]
    return (
        lines[-1:] == [opening[2]]
        and opening[2] not in lines[:-1]
        and source[end.end_byte : end.end_byte + 1] in (b"", b"\n")
        and not re.search(r"\\|<<", first)
        and all(child.end_point.row == start.end_point.row for child in beside)
        and bool(opening[1] or not re.search(r"[$`\\]", "".join(lines)))
    )
