"""Auto mode: a model answers the questions that the rules leave open."""

from dataclasses import replace
from typing import TYPE_CHECKING, Literal

from pillion.agent.features.base import AgentContext, Feature, ToolCall
from pillion.errors import PillionError
from pillion.policy.calls import Decision, Mode, Ruling
from pillion.policy.settings.auto import auto_settings, disabled_by
from pillion.protocol.events import Event

if TYPE_CHECKING:
    from pillion.agent.features.auto.classifier import Classifier

_MAX_DENIALS_IN_A_ROW = 3
_MAX_DENIALS = 20


class AutoMode(Feature):
    """Puts a call to the classifier in place of the user, and records each decision as a `verdict` event."""

    def __init__(self, context: AgentContext) -> None:
        super().__init__(context)
        self._classifier: Classifier | None = None
        self._denials_in_a_row = 0
        self._denials = 0

    def on_event(self, event: Event) -> None:
        """Reset the counts of denials when the user sends a prompt or allows a call."""
        is_prompt = event["type"] == "prompt" and not event.get("sender")
        if is_prompt or (event["type"] == "answer" and event["choice"] in ("yes", "always")):
            self._denials_in_a_row = 0
            self._denials = 0

    async def decide(self, prepared: ToolCall, ruling: Ruling) -> Ruling:
        if self.context.log.history.mode is not Mode.AUTO or ruling.is_firm:
            return ruling
        from pillion.agent.features.auto.classifier import Classifier, Repeated

        book = self.context.tool_context.permissions.book()
        if origin := disabled_by(book):
            self.context.warn_user(f"{origin} turns auto mode off, so you are asked as in the default mode.", once=True)
            return ruling
        if self._denials_in_a_row >= _MAX_DENIALS_IN_A_ROW or self._denials >= _MAX_DENIALS:
            return self._ask_user(prepared, ruling, f"auto mode has refused {self._denials} calls, and now asks")
        self._classifier = self._classifier or Classifier(self.context)
        try:
            verdict = await self._classifier.judge(prepared, ruling.reason, auto_settings(book))
        except Repeated:
            return self._ask_user(prepared, ruling, "you refused this call before")
        except PillionError as error:
            cause = str(error).partition("\n")[0].rstrip(".")
            return self._ask_user(prepared, ruling, f"auto mode's classifier failed: {cause}")
        if self.context.log.history.mode is not Mode.AUTO or disabled_by(self.context.tool_context.permissions.book()):
            return self._ask_user(prepared, ruling, "auto mode was turned off meanwhile")
        if verdict.is_allowed:
            self._record(prepared, "allow", verdict.reason, verdict.stage)
            self._denials_in_a_row = 0
            return Ruling(Decision.ALLOW, verdict.reason)
        self._record(prepared, "deny", verdict.reason, verdict.stage)
        self._denials_in_a_row += 1
        self._denials += 1
        return Ruling(Decision.DENY, f"auto mode blocked it: {verdict.reason}")

    def _ask_user(self, prepared: ToolCall, ruling: Ruling, why: str) -> Ruling:
        self._record(prepared, "ask", why)
        if prepared.tool.asks_for_itself:  # A review has no place for the reason.
            self.context.warn_user(f"You are asked because {why}.")
        return replace(ruling, reason=f"{ruling.reason}, and {why}")

    def _record(
        self, prepared: ToolCall, decision: Literal["allow", "ask", "deny"], reason: str, stage: str | None = None
    ) -> None:
        self.context.log.append(
            {
                "type": "verdict",
                "id": prepared.id,
                "name": prepared.tool.name,
                "subject": prepared.subject,
                "decision": decision,
                "stage": stage,
                "reason": reason,
            }
        )
