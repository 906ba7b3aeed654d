"""Rewrites commands into a form that bash 3.2, which macOS ships, can parse.

That version finds the end of `$(…)` by matching quotes and parentheses, even inside a here-document. So it fails on the
usual form of a commit message, `"$(cat <<'EOF' … EOF)"`, as soon as the text has an apostrophe.
"""

from collections.abc import Iterator
from typing import TYPE_CHECKING

from pillion.policy.shell import syntax

if TYPE_CHECKING:
    from tree_sitter import Node

TEXTS_VARIABLE = "__pillion_texts"


def with_texts_apart(command: str) -> tuple[str, list[str]]:
    """Take the text out of each literal here-document inside `$(…)`.

    Returns a command that reads those texts from the shell array `TEXTS_VARIABLE`, and the items for that array.
    """
    if "<<" not in command or "$(" not in command:
        return command, []
    source = command.encode(errors="replace")
    root = syntax.parse(source)
    if root.has_error or source.decode() != command:
        return command, []
    rewritten = b""
    position = 0
    texts: list[str] = []
    for heredoc in sorted(_substituted_heredocs(root), key=lambda node: node.start_byte):
        if not syntax.is_plain_heredoc(heredoc, source):
            continue
        parts = {child.type: child for child in heredoc.children}
        start, end = parts["heredoc_start"], parts["heredoc_end"]
        rest_of_line, *lines, delimiter = source[start.end_byte : end.end_byte].decode().split("\n")
        if not lines:
            continue
        if "<<-" in parts:
            lines = [line.lstrip("\t") for line in lines]
        # The delimiter loses its quotes, so that the variable is expanded. What it holds is not expanded again.
        delimiter = delimiter.lstrip("\t")
        replacement = f"{delimiter}{rest_of_line}\n${{{TEXTS_VARIABLE}[{len(texts)}]}}\n{delimiter}"
        rewritten += source[position : start.start_byte] + replacement.encode()
        position = end.end_byte
        texts.append("\n".join(lines))
    return (rewritten + source[position:]).decode(), texts


def _substituted_heredocs(root: "Node") -> Iterator["Node"]:
    """The here-documents that lie inside a command substitution."""
    pending = [(root, False)]
    while pending:
        node, is_substituted = pending.pop()
        if node.type == "heredoc_redirect" and is_substituted:
            yield node
        else:
            is_substituted = is_substituted or node.type == "command_substitution"
            pending += [(child, is_substituted) for child in node.children]
