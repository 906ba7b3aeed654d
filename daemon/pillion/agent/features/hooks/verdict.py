"""What the hooks of one event said, by exit status and in JSON, added up."""

import json
from dataclasses import dataclass, field

from pillion.agent.features.hooks.handlers import Outcome
from pillion.config.hooks import Hook
from pillion.policy.calls import Decision

_MAX_TEXT_LENGTH = 10_000
_MAX_REMARK_LENGTH = 300
_BLOCKING_STATUS = 2
# For these events, output that is not JSON goes to the model.
_PLAIN_TEXT_IS_CONTEXT = ("SessionStart", "UserPromptSubmit")
_DECISIONS = {"allow": Decision.ALLOW, "approve": Decision.ALLOW, "ask": Decision.ASK, "defer": Decision.ASK}


@dataclass(slots=True)
class Verdict:
    """The combined answer of the hooks of one event. Where two rewrite the same thing, the later one wins."""

    blocks: list[str] = field(default_factory=list)  # The reason of each hook that objects.
    questions: list[str] = field(default_factory=list)  # Reasons to ask the user.
    is_allowed: bool = False
    halt: str = ""  # Why the turn must end.
    context: list[str] = field(default_factory=list)  # For the model.
    notices: list[str] = field(default_factory=list)  # For the user.
    input: object = None  # Arguments that replace the call's.
    output: str | None = None  # Text that replaces the call's result.

    @property
    def block(self) -> str:
        return "\n".join(self.blocks)

    def add(self, hook: Hook, outcome: Outcome) -> None:
        text = outcome.out.strip()
        failure = outcome.failure
        reply: dict[str, object] = {}
        if text.startswith("{"):
            try:
                reply = json.loads(text)
            except (ValueError, RecursionError):
                if text.endswith("}") and hook.event not in _PLAIN_TEXT_IS_CONTEXT:
                    failure = "its output is not valid JSON"
        blocks_before = len(self.blocks)
        failure = self._add_reply(hook.event, reply) or failure
        if outcome.status == _BLOCKING_STATUS and hook.event != "PermissionRequest":
            if len(self.blocks) == blocks_before:  # Otherwise its JSON has given the reason already.
                self.blocks.append(_text(outcome.err) or "it gave no reason")
        elif outcome.status and not reply:
            last_line = outcome.err.splitlines()[-1:]
            failure = ": ".join([f"exit code {outcome.status}", *last_line])[:_MAX_REMARK_LENGTH]
        elif text and not reply and hook.event in _PLAIN_TEXT_IS_CONTEXT:
            self.context.append(_text(text))
        if failure and hook.blocks_on_failure:
            self.blocks.append(f"it failed ({failure})")
        elif failure:
            self.notices.append(f"{hook.origin}: the {hook.event} hook failed: {failure.rstrip('.')}.")

    def _add_reply(self, event: str, reply: dict[str, object]) -> str:
        """Add a hook's JSON output, and return what is wrong with it, if anything.

        Whatever can be understood of a faulty reply still counts, since it may be a refusal.
        """
        specific = _object(reply.get("hookSpecificOutput"))
        permission = _object(specific.get("decision")) if event == "PermissionRequest" else {}
        if reply.get("continue") is False or permission.get("interrupt") is True:
            self.halt = _text(reply.get("stopReason") or permission.get("message")) or f"a {event} hook ended the turn."
        if notice := _text(reply.get("systemMessage")):
            self.notices.append(notice)
        if context := _text(specific.get("additionalContext") or reply.get("additionalContext")):
            self.context.append(context)
        updated_input = (permission or specific).get("updatedInput")
        if updated_input is not None:
            self.input = updated_input
        updated_output = specific.get("updatedToolOutput", specific.get("updatedMCPToolOutput"))
        if updated_output is not None:
            self.output = _output_text(updated_output)
        reason = _text(permission.get("message") or specific.get("permissionDecisionReason") or reply.get("reason"))
        decisions = (permission.get("behavior"), specific.get("permissionDecision"), reply.get("decision"))
        return self._add_decisions({_text(decision) for decision in decisions} - {""}, reason)

    def _add_decisions(self, decisions: set[str], reason: str) -> str:
        """A reply has three places for a decision, and the strictest counts. Return a complaint if one is unknown."""
        if decisions & {"deny", "block"}:
            self.blocks.append(reason or "it gave no reason")
        elif unknown := decisions.difference(_DECISIONS):
            return f"{min(unknown)[:40]!r} is not a decision"
        elif any(_DECISIONS[decision] is Decision.ASK for decision in decisions):
            self.questions.append(reason or "a hook asks first")
        elif decisions:
            self.is_allowed = True
        return ""


def _object(value: object) -> dict[str, object]:
    return value if isinstance(value, dict) else {}


def _text(value: object) -> str:
    if value is None:
        return ""
    text = value.strip() if isinstance(value, str) else json.dumps(value)
    if len(text) > _MAX_TEXT_LENGTH:
        return f"{text[:_MAX_TEXT_LENGTH]}\n[cut short]"
    return text


def _output_text(output: object) -> str:
    """The text of a rewritten result. A hook gives either plain text, or a changed copy of its `tool_response`."""
    match output:
        case str():
            return output
        case {"stdout": str(out)}:
            return "\n".join(filter(None, (out, _text(_object(output).get("stderr")))))
        case {"content": inner} | {"text": inner}:
            return _output_text(inner)
        case list():
            return "\n".join(map(_output_text, output))
    return json.dumps(output, ensure_ascii=False)
