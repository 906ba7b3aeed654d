"""`/context`: what fills the model's window."""

from collections import Counter
from collections.abc import Mapping

from pillion.agent.conversation import tokens_in
from pillion.agent.features.base import Command, Feature
from pillion.agent.features.compaction.feature import FULL
from pillion.agent.prompts import is_reminder

_BAR_WIDTH = 24
_EDITOR_TOPICS = ("place", "mode", "git", "diagnostics", "files", "selection")


class ContextUsage(Feature):
    """Provides `/context`, which draws a bar for each kind of content in the model's window."""

    def commands(self) -> Mapping[str, Command]:
        return {"context": Command("show what fills the model's window", self._draw)}

    async def _draw(self, _: str) -> None:
        context = self.context
        sizes = await self._sizes()
        conversation = context.log.history.conversation
        window = conversation.window
        used = max(conversation.tokens(context.system), sizes.total())
        lines = [f"About {used:,} of {window:,} tokens. Compaction starts at {FULL:.0%}.", ""]
        for name, size in sizes.most_common():
            lines.append(_row(name, size * used // sizes.total(), window))  # Estimates are scaled to add up to `used`.
        lines.append(_row("free", max(window - used, 0), window))
        if notes := [line for feature in context.features for line in feature.account()]:
            lines += ["", *notes]
        context.emit_output("\n".join(lines))

    async def _sizes(self) -> Counter[str]:
        """The estimated tokens of each kind of content."""
        context = self.context
        conversation = context.log.history.conversation
        sizes = Counter({"system prompt": tokens_in(context.system), "tools": tokens_in(context.toolbox.listed())})
        topic_of_block = {id(told.reminder): topic for topic, told in conversation.told.items()}
        for message in conversation.messages:
            for block in message["content"]:
                if id(block) in topic_of_block:
                    name = _kind_of_topic(topic_of_block[id(block)])
                elif message["role"] == "assistant":
                    name = "replies"
                elif block["type"] == "tool_result":
                    name = "results"
                elif is_reminder(block):
                    name = "reminders"
                else:
                    name = "prompts"
                sizes[name] += tokens_in(block)
        for feature in context.features:  # Count the topics that the next request will add.
            for topic, reminder in (await feature.topics()).items():
                if reminder.text and topic not in conversation.told:
                    sizes[_kind_of_topic(topic)] += tokens_in(reminder.text)
        return sizes


def _row(name: str, size: int, window: int) -> str:
    filled = min(round(_BAR_WIDTH * size / window), _BAR_WIDTH)
    if size:
        filled = max(filled, 1)
    return f"{name:15} {'█' * filled:░<{_BAR_WIDTH}} {size:>9,} {size / window:>4.0%}"


def _kind_of_topic(topic: str) -> str:
    return "editor and git" if topic in _EDITOR_TOPICS else topic.partition(":")[0]
