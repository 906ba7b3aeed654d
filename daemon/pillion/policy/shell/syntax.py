"""Parsing a shell command with tree-sitter, and finding the places where bash might read it differently."""

import re
from collections.abc import Iterator
from functools import cache
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from tree_sitter import Language, Node

_SPACE = re.compile(rb"(?:[ \t\n]|(?<=[ \t])\\\n|\\\n(?=[ \t]))*")
_SINGLE_LINE_NODES = ("command", "file_redirect", "concatenation", "variable_assignment", "declaration_command")
# The kinds of node that are not analysed, and what a message calls each.
_OPAQUE_NODES = {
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
    """A description of each construct in the tree that could hide a command or a word."""
    if source[: top.start_byte].strip(b" \t\n") or source[top.end_byte :].strip(b" \t\n"):
        yield "unusual spacing"
    if re.search(rb"\{\w+\}[<>]", source):
        yield "a redirect that sets a variable"
    pending = [top]
    while pending:
        node = pending.pop()
        pending += node.children
        if doubt := _doubt_about(node, source):
            yield doubt


def _doubt_about(node: "Node", source: bytes) -> str | None:
    match node.type:
        case kind if kind in _OPAQUE_NODES:
            return _OPAQUE_NODES[kind]
        case "expansion" if not re.fullmatch(r"\$\{\w+\}", text_of(node)):
            return "a parameter expansion"
        case "simple_expansion" if re.search(r"\$[\s\\]", text_of(node)):
            # To bash this `$` is plain text, but tree-sitter takes the next word for the name of a variable.
            return "unusual spacing"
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
    for gap in _gaps(node, source):
        # tree-sitter skips some characters, and some line breaks, that mean something to bash.
        if not _SPACE.fullmatch(gap):
            return "unusual spacing"
        if node.type in _SINGLE_LINE_NODES and b"\n" in gap.replace(b"\\\n", b""):
            return "unusual spacing"
    return None


def _gaps(node: "Node", source: bytes) -> Iterator[bytes]:
    """The text of a node that belongs to none of its children. A leaf has no gaps."""
    if not node.children:
        return
    position = node.start_byte
    for child in node.children:
        yield source[position : child.start_byte]
        position = child.end_byte
    yield source[position : node.end_byte]


def is_plain_heredoc(node: "Node", source: bytes) -> bool:
    """Whether a here-document ends on the line where bash would end it, and holds nothing that bash would expand."""
    children = {child.type: child for child in node.children}
    start = children.get("heredoc_start")
    end = children.get("heredoc_end")
    if not start or not end:
        return False
    opening = re.fullmatch(r"""(['"]?)(\w+)\1""", text_of(start))
    if not opening:
        return False
    quote, delimiter = opening.groups()
    rest_of_first_line, *lines = source[start.end_byte : end.end_byte].decode(errors="replace").split("\n")
    if "<<-" in children:
        lines = [line.lstrip("\t") for line in lines]

    ends_at_first_delimiter = (
        lines[-1:] == [delimiter]
        and delimiter not in lines[:-1]
        and source[end.end_byte : end.end_byte + 1] in (b"", b"\n")
    )
    other_nodes = [child for child in node.children if not child.type.startswith("heredoc_")]
    body_starts_on_next_line = not re.search(r"\\|<<", rest_of_first_line) and all(
        child.end_point.row == start.end_point.row for child in other_nodes
    )
    is_literal = bool(quote) or not re.search(r"[$`\\]", "".join(lines))
    return ends_at_first_delimiter and body_starts_on_next_line and is_literal
