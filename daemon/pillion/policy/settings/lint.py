"""Finding the deny and ask rules that look protective but can never match."""

import os
import re
from collections.abc import Iterator, Sequence

from pillion.policy.paths.rules import split_rule
from pillion.policy.settings.files import Settings
from pillion.policy.settings.layers import Layer

_PATH_RULES_BELONG_TO = {
    "Write": "Edit",
    "MultiEdit": "Edit",
    "NotebookEdit": "Edit",
    "Glob": "Read",
    "Grep": "Read",
}
_TOOLS = ("Read", "Edit", "Write", "Bash", "Glob", "Grep", "WebFetch", "WebSearch", "NotebookEdit", "Agent", "Skill")
# The tool that a misspelled name probably means, by the name in lower case and without underscores.
# The extra names are what other agents call these tools.
_INTENDED_TOOLS = {
    **{tool.lower(): tool for tool in _TOOLS},
    **dict.fromkeys(("readfile", "fileread", "view"), "Read"),
    **dict.fromkeys(("editfile", "fileedit", "writefile", "filewrite"), "Edit"),
    **dict.fromkeys(("shell", "runshellcommand"), "Bash"),
}
_PATH_PARAMETER = re.compile(r"""['"]?(?:file_?path|notebook_path|path|file|pattern|glob)['"]?\s*[=:]\s*(.+)""", re.I)
_COMMAND_PARAMETER = re.compile(r"command\s*[=:]\s*(?!\*$)(.+)")


def dead_rules(layer: Layer, settings: Settings) -> Iterator[tuple[str, str]]:
    """Each rule that can never match, paired with a message that says why and what to write instead."""
    for rules in (settings.deny, settings.ask):
        yield from _dead_rules_in(rules, layer)


def _dead_rules_in(rules: Sequence[object], layer: Layer) -> Iterator[tuple[str, str]]:
    has_relative_rule = False
    for rule in rules:
        if not isinstance(rule, str):
            yield repr(rule), "a rule must be a string"
            continue
        tool, path = split_rule(rule)
        if fault := _fault(rule, tool, path or "", layer, has_relative_rule):
            yield rule, fault
        if tool == "Read" and path and not path.startswith(("/", "~/", "!")):
            has_relative_rule = True


def _fault(rule: str, tool: str, path: str, layer: Layer, has_relative_rule: bool) -> str | None:
    """What is wrong with one rule, if anything. `has_relative_rule` says whether a relative Read rule precedes it."""
    if path and tool in _PATH_RULES_BELONG_TO:
        return f"paths are not checked for {tool}. Write {_PATH_RULES_BELONG_TO[tool]}({path})"
    meant = _INTENDED_TOOLS.get(tool.lower().replace("_", ""), tool)
    if meant != tool:
        cause = "tool names are case-sensitive" if meant.lower() == tool.lower() else f"there is no tool {tool}"
        return f"{cause}. Write {meant}({path})" if path else f"{cause}. Write {meant}"
    if re.search(rf"\)[\s,;]+(?:{'|'.join(_TOOLS)})\(", path):
        return "one string holds one rule. Give each rule a string of its own"
    if tool == "Bash":
        return _command_fault(path)
    if not path and re.search(r"[./]", tool) and not tool.startswith("mcp__"):
        return f"it names no tool. Write Read({tool.removeprefix('Read').strip(' :')})"
    if tool not in ("Read", "Edit") or not path:
        return None
    if not rule.rstrip().endswith(")") and path.count(")") > path.count("("):
        return "the text after the closing parenthesis counts as part of the path. Leave it out"
    if not rule.rstrip().endswith(")"):
        return "Claude Code drops a rule with no closing parenthesis, though Pillion honours it"
    if path.startswith(("!/", "!~/")):
        return "only relative rules can be negated"
    if path.startswith("!") and tool == "Read" and not has_relative_rule:
        return "`!` only exempts from a relative rule above it in the same file"
    if re.match(r"\$\{?[A-Z_]+\}?(/|$)|\$\{\w+\}/|%\w+%", path):
        return "variables are not expanded. Start the path with ~/ or //"
    if re.search(r"\\\w", path):
        return "a backslash does not separate folders. Use /"
    if path[0] == path[-1] and path[0] in "'\"":
        return "the quotes count as part of the name. Leave them out"
    return _syntax_fault(tool, path.strip()) or _anchor_fault(tool, path, layer)


def _command_fault(pattern: str) -> str | None:
    if parameter := _COMMAND_PARAMETER.fullmatch(pattern.strip()):
        return f"a rule does not name the parameter. Write Bash({_unquoted(parameter[1])})"
    if re.match(r"[\w -]+:\* ", pattern.strip()):
        return f"`:*` works only at the end. Write Bash({pattern.replace(':* ', ' * ')})"
    return None


def _syntax_fault(tool: str, path: str) -> str | None:
    """What is wrong with a path that is written in some other notation than gitignore's."""
    if path.startswith("file:///"):
        return f"a rule takes a path, not a URL. Write {tool}({path.removeprefix('file:/')})"
    if path.endswith(":*"):
        return f"`:*` is for commands. Write {tool}({path.removesuffix(':*')}*)"
    if parameter := _PATH_PARAMETER.fullmatch(path):
        return f"a rule does not name the parameter. Write {tool}({_unquoted(parameter[1])})"
    if re.match(r"[A-Za-z]:/", path):
        return f"a drive letter starts no path here. Under WSL write {tool}(//mnt/{path[0].lower()}{path[2:]})"
    if re.match(r"~[a-z]\w*/", path):
        return "only ~/ is expanded. Start another user's home with //"
    if re.search(r"^\^|\w\$$|\.[*+]\\\.|\||(?:^|[/.])[!@+]\(", path):
        return "a path is a gitignore pattern, not a regular expression or an extended glob. Use *, ** and {a,b}"
    if re.search(r",\s*[.*~/]", re.sub(r"\{.*\}", "", path)):
        return "a rule takes one path. Give each path a rule of its own"
    return None


def _unquoted(text: str) -> str:
    return text[1:-1] if text[0] == text[-1] and text[0] in "'\"" else text


def _anchor_fault(tool: str, path: str, layer: Layer) -> str | None:
    """What is wrong with a path whose one leading slash was probably meant as the file system's or project's root."""
    first_segment = re.match(r"/([^/*?\[]+)", path)
    if not first_segment or any(os.path.exists(anchor / first_segment[1]) for anchor in layer.anchors):
        return None
    if os.path.exists(f"/{first_segment[1]}"):
        return f"one leading slash means {layer.anchors[0]}. For an absolute path write {tool}(/{path})"
    if set(layer.anchors).isdisjoint(layer.working):
        return f"here one leading slash means {layer.anchors[0]}. For the project write {tool}(.{path})"
    return None
