"""A tool call as hooks see it, and whether a hook's `if` covers it."""

from pathlib import Path

from pillion.agent.features.base import ToolCall
from pillion.agent.tools.base import Result
from pillion.config.hooks import Hook
from pillion.policy.calls import Effect
from pillion.policy.paths.identity import spellings
from pillion.policy.paths.path_policy import covers
from pillion.policy.paths.rules import parse_path_rules, split_rule
from pillion.policy.settings.files import Settings
from pillion.policy.settings.layers import Layer
from pillion.policy.shell import patterns
from pillion.policy.shell.script import Script
from pillion.policy.shell.wrappers import unwrapped

# As in permission rules, these two names cover every tool that has the same effect.
_EFFECTS = {"Edit": Effect.EDITS, "Read": Effect.READS}


def call_fields(prepared: ToolCall) -> dict[str, object]:
    """The fields that describe a call to a hook. A file's path is always absolute in them."""
    tool_input = dict(prepared.raw)
    path = prepared.call.path
    for key in ("file_path", "notebook_path"):
        if path and key in tool_input:
            tool_input[key] = str(spellings(path)[0])
    return {"tool_name": prepared.tool.name, "tool_input": tool_input, "tool_use_id": prepared.id}


def response(prepared: ToolCall, result: Result) -> object:
    """The `tool_response` field of a PostToolUse event, whose shape depends on the tool."""
    call = prepared.call
    if call.effect is Effect.RUNS:  # A command's stdout and stderr have already been merged.
        return {"stdout": result.text, "stderr": "", "interrupted": False, "isImage": False}
    if prepared.tool.name.startswith("mcp__"):
        return [{"type": "text", "text": result.text}]
    fields = {"success": True, "content": result.text}
    if call.path:
        fields["filePath"] = str(call.path)
    return fields


def is_for(hook: Hook, prepared: ToolCall) -> bool:
    """Whether a hook's `if` condition covers a call. A hook may be a guard, so in doubt it does."""
    if not hook.condition:
        return True
    call = prepared.call
    name, specifier = split_rule(hook.condition)
    is_of_server = call.tool.startswith(f"{name.removesuffix('__*')}__")
    if not (name == call.tool or is_of_server or _EFFECTS.get(name) is call.effect):
        return False
    if not specifier or specifier == "*":
        return True
    if call.command is not None:
        return _may_cover_command(specifier, call.command, call.cwd or hook.folder)
    if call.path:
        layer = Layer(Settings(hook.origin), (hook.folder,), (hook.folder,))
        rules = parse_path_rules([f"Read({specifier})"], "Read")
        return any(covers(layer, rules, spelling) for spelling in spellings(call.path))
    return call.matches is None or call.matches(specifier)


def _may_cover_command(specifier: str, command: str, cwd: Path) -> bool:
    script = Script(command, cwd)
    for step in script.steps:
        for form in patterns.forms(unwrapped(step.words)):
            if patterns.catches(specifier, form) or patterns.might_catch(specifier, form):
                return True
    return bool(script.fault or script.doubt) or patterns.matches(specifier, command.strip())
