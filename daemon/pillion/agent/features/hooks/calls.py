"""A tool call as hooks see it, and whether a hook's `if` covers it."""

from typing import Any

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


def call_fields(prepared: ToolCall) -> dict[str, Any]:
    given, path = prepared.raw, prepared.call.path
    absolute = {key: str(spellings(path)[0]) for key in ("file_path", "notebook_path") if path and key in given}
    return {"tool_name": prepared.tool.name, "tool_input": given | absolute, "tool_use_id": prepared.id}


def response(prepared: ToolCall, result: Result) -> object:
    call = prepared.call
    if call.effect is Effect.RUNS:  # A command's two streams come to us as one.
        return {"stdout": result.text, "stderr": "", "interrupted": False, "isImage": False}
    if prepared.tool.name.startswith("mcp__"):
        return [{"type": "text", "text": result.text}]
    return {"success": True, "content": result.text} | ({"filePath": str(call.path)} if call.path else {})


def is_for(hook: Hook, prepared: ToolCall) -> bool:
    """A hook may be a guard, so in doubt it runs."""
    if not hook.condition:
        return True
    call, (name, specifier) = prepared.call, split_rule(hook.condition)
    is_kin = {"Edit": Effect.EDITS, "Read": Effect.READS}.get(name) is call.effect
    if not (is_kin or name == call.tool or call.tool.startswith(f"{name.removesuffix('__*')}__")):
        return False
    if not specifier or specifier == "*":
        return True
    if call.command is not None:
        script = Script(call.command, call.cwd or hook.folder)
        forms = [form for step in script.steps for form in patterns.forms(unwrapped(step.words))]
        is_caught = any(patterns.catches(specifier, one) or patterns.might_catch(specifier, one) for one in forms)
        return is_caught or bool(script.fault or script.doubt) or patterns.matches(specifier, call.command.strip())
    if call.path:
        layer = Layer(Settings(hook.origin), (hook.folder,), (hook.folder,))
        rules = parse_path_rules([f"Read({specifier})"], "Read")
        return any(covers(layer, rules, one) for one in spellings(call.path))
    return call.matches is None or call.matches(specifier)
