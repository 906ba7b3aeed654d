"""Reminder rules: text of the user's that the model is given after each tool call that matches."""

from collections.abc import Sequence
from pathlib import Path

from pillion.agent.features.base import AgentContext, Feature, ToolCall
from pillion.agent.features.config_files import in_main_tree, look, offered
from pillion.agent.tools.base import Result
from pillion.config.reminders import ReminderRule, reminder_rules
from pillion.policy.paths.identity import spellings


class ReminderRules(Feature):
    """Reads the reminder rules when a turn begins, and applies them to each reply's calls."""

    def __init__(self, context: AgentContext) -> None:
        super().__init__(context)
        self._rules: list[ReminderRule] = []

    async def begin_turn(self) -> None:
        self._rules = await look(self.context, reminder_rules) or []

    async def after_batch(self, done: Sequence[tuple[ToolCall, Result]]) -> None:
        """A rule's text is given once for a reply, however many of its calls match."""
        if not self._rules:
            return
        calls = [prepared.call for prepared, _ in done]
        targets = [(call.tool, self._names_of(call.path)) for call in calls]
        for rule in self._rules:
            is_matched = any(rule.matches(tool, paths) for tool, paths in targets)
            if is_matched and offered(self.context, [rule.file], "reminder"):
                names = self.context.names_of([rule.file])
                self.context.remind_model(f"Instructions from {rule.file} ({rule.occasion}):\n{rule.text}", names)

    def account(self) -> Sequence[str]:
        return [
            f"Reminder: {self.context.tool_context.view.files.name(rule.file)}, {rule.occasion}" for rule in self._rules
        ]

    def _names_of(self, path: Path | None) -> list[Path]:
        return [in_main_tree(self.context, name) for name in spellings(path)] if path else []
