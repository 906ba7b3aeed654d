"""Deny rules that look protective and can never match."""

import os
import re
from collections.abc import Iterator

from pillion.policy.layers import Layer
from pillion.policy.rules import split_rule
from pillion.policy.settings import Settings

_PATH_RULES_BELONG_TO = {
    "Write": "Edit",
    "MultiEdit": "Edit",
    "NotebookEdit": "Edit",
    "Glob": "Read",
    "Grep": "Read",
}


def dead_rules(layer: Layer, settings: Settings) -> Iterator[tuple[str, str]]:
    """Each such rule, with why and what to write instead."""
    has_relative_rule = False
    for rule in settings.deny:
        if not isinstance(rule, str):
            yield repr(rule), "a rule must be a string"
            continue
        tool, path = split_rule(rule)
        if fault := _fault(rule, tool, path or "", layer, has_relative_rule):
            yield rule, fault
        has_relative_rule |= tool == "Read" and not (path or "/").startswith(("/", "~/", "!"))


def _fault(rule: str, tool: str, path: str, layer: Layer, has_relative_rule: bool) -> str | None:
    if path and tool in _PATH_RULES_BELONG_TO:
        return f"paths are not checked for {tool}. Write {_PATH_RULES_BELONG_TO[tool]}({path})"
    if tool != "Read" and tool.lower() == "read":
        return f"tool names are case-sensitive. Write Read({path})"
    if not path and re.search(r"[./]", tool) and not tool.startswith("mcp__"):
        return f"it names no tool. Write Read({tool.removeprefix('Read').strip(' :')})"
    if tool not in ("Read", "Edit") or not path:
        return None
    if not rule.rstrip().endswith(")"):
        return "Claude Code drops a rule with no closing parenthesis, though Pillion honours it"
    if path.startswith(("!/", "!~/")):
        return "only relative rules can be negated"
    if path.startswith("!") and tool == "Read" and not has_relative_rule:
        return "`!` only exempts from a relative rule above it in the same file"
    if re.match(r"\$\{?[A-Z_]+\}?/", path):
        return "variables are not expanded. Start the path with ~/ or //"
    if re.search(r"\\\w", path):
        return "a backslash does not separate folders. Use /"
    if path[0] == path[-1] and path[0] in "'\"":
        return "the quotes count as part of the name. Leave them out"
    return _misplaced(tool, path, layer)


def _misplaced(tool: str, path: str, layer: Layer) -> str | None:
    top = re.match(r"/([^/*?\[]+)", path)
    if not top or any(os.path.exists(anchor / top[1]) for anchor in layer.anchors):
        return None
    if os.path.exists(f"/{top[1]}"):
        return f"one leading slash means {layer.anchors[0]}. For an absolute path write {tool}(/{path})"
    if set(layer.anchors).isdisjoint(layer.working):
        return f"here one leading slash means {layer.anchors[0]}. For the project write {tool}(.{path})"
    return None
