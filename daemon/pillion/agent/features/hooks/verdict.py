"""What the hooks of one event said, by exit status and in JSON, added up."""

import json
from dataclasses import dataclass, field
from typing import Any

from pillion.agent.features.hooks.handlers import Outcome
from pillion.config.hooks import Hook
from pillion.policy.calls import Decision

_MAX_TEXT_LENGTH = 10_000
_MAX_REMARK_LENGTH = 300
_PLAIN_TEXT_IS_CONTEXT = ("SessionStart", "UserPromptSubmit")
_DECISIONS = {"allow": Decision.ALLOW, "approve": Decision.ALLOW, "ask": Decision.ASK, "defer": Decision.ASK}


@dataclass(slots=True)
class Verdict:
    blocks: list[str] = field(default_factory=list)  # Each hook's reason.
    questions: list[str] = field(default_factory=list)  # Reasons to ask the user.
    is_allowed: bool = False
    halt: str = ""  # Why the turn must end.
    context: list[str] = field(default_factory=list)  # For the model.
    notices: list[str] = field(default_factory=list)  # For the user.
    input: object = None
    output: str | None = None

    @property
    def block(self) -> str:
        return "\n".join(self.blocks)

    def add(self, hook: Hook, outcome: Outcome) -> None:
        text, failure, reply = outcome.out.strip(), outcome.failure, {}
        if text.startswith("{"):
            try:
                reply = json.loads(text)
            except (ValueError, RecursionError):
                is_meant = text.endswith("}") and hook.event not in _PLAIN_TEXT_IS_CONTEXT
                failure = "its output is not valid JSON" if is_meant else failure
        earlier = len(self.blocks)
        failure = self._take(hook.event, reply) or failure
        if outcome.status == 2 and hook.event != "PermissionRequest":
            self.blocks += [_text(outcome.err) or "it gave no reason"] * (len(self.blocks) == earlier)
        elif outcome.status and not reply:
            last = outcome.err.splitlines()[-1:]
            failure = ": ".join([f"exit code {outcome.status}", *last])[:_MAX_REMARK_LENGTH]
        elif text and not reply and hook.event in _PLAIN_TEXT_IS_CONTEXT:
            self.context.append(_text(text))
        if failure and hook.blocks_on_failure:
            self.blocks.append(f"it failed ({failure})")
        elif failure:
            self.notices.append(f"{hook.origin}: the {hook.event} hook failed: {failure.rstrip('.')}.")

    def _take(self, event: str, reply: dict[str, Any]) -> str:
        """Returns what is wrong with the reply. What can be understood still counts, since it may be a refusal."""
        specific = _object(reply.get("hookSpecificOutput"))
        ruled = _object(specific.get("decision")) if event == "PermissionRequest" else {}
        if reply.get("continue") is False or ruled.get("interrupt") is True:
            self.halt = _text(reply.get("stopReason") or ruled.get("message")) or f"a {event} hook ended the turn."
        self.notices += filter(None, [_text(reply.get("systemMessage"))])
        self.context += filter(None, [_text(specific.get("additionalContext") or reply.get("additionalContext"))])
        if (changed := (ruled or specific).get("updatedInput")) is not None:
            self.input = changed
        if (output := specific.get("updatedToolOutput", specific.get("updatedMCPToolOutput"))) is not None:
            self.output = _output_text(output)
        reason = _text(ruled.get("message") or specific.get("permissionDecisionReason") or reply.get("reason"))
        said = {
            _text(one) for one in (ruled.get("behavior"), specific.get("permissionDecision"), reply.get("decision"))
        }
        if said & {"deny", "block"}:
            self.blocks.append(reason or "it gave no reason")
        elif unknown := said - {"", *_DECISIONS}:
            return f"{min(unknown)[:40]!r} is not a decision"
        elif any(_DECISIONS.get(one) is Decision.ASK for one in said):
            self.questions.append(reason or "a hook asks first")
        elif any(said):
            self.is_allowed = True
        return ""


def _object(value: object) -> dict[str, Any]:
    return value if isinstance(value, dict) else {}


def _text(value: object) -> str:
    text = "" if value is None else value.strip() if isinstance(value, str) else json.dumps(value)
    return text[:_MAX_TEXT_LENGTH] + "\n[cut short]" * (len(text) > _MAX_TEXT_LENGTH)


def _output_text(output: object) -> str:
    """A hook gives back the `tool_response` that it was given, changed, or else plain text."""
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
