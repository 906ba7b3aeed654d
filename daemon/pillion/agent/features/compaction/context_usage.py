"""`/context`: what fills the model's window."""

from collections import Counter
from collections.abc import Mapping

from pillion.agent.conversation import tokens_in
from pillion.agent.features.base import Command, Feature
from pillion.agent.features.compaction.feature import FULL
from pillion.agent.prompts import is_reminder

_BAR = 24
_EDITOR = ("place", "mode", "git", "diagnostics", "files", "selection")


class ContextUsage(Feature):
    def commands(self) -> Mapping[str, Command]:
        return {"context": Command("show what fills the model's window", self._draw)}

    async def _draw(self, _: str) -> None:
        context, sizes = self.context, await self._sizes()
        talk = context.log.history.conversation
        used = max(talk.tokens(context.system), sizes.total())
        rows = [(name, size * used // sizes.total()) for name, size in sizes.most_common()]
        lines = [f"About {used:,} of {talk.window:,} tokens. Compaction starts at {FULL:.0%}.", ""]
        for name, size in [*rows, ("free", max(talk.window - used, 0))]:
            filled = min(max(round(_BAR * size / talk.window), bool(size)), _BAR)
            lines.append(f"{name:15} {'█' * filled:░<{_BAR}} {size:>9,} {size / talk.window:>4.0%}")
        notes = [line for feature in context.features for line in feature.account()]
        context.emit_output("\n".join([*lines, *[""] * bool(notes), *notes]))

    async def _sizes(self) -> Counter[str]:
        context, talk = self.context, self.context.log.history.conversation
        sizes = Counter({"system prompt": tokens_in(context.system), "tools": tokens_in(context.toolbox.listed())})
        topics = {id(block): topic for topic, (_, block) in talk.told.items()}
        for message in talk.messages:
            for block in message["content"]:
                if id(block) in topics:
                    name = _group(topics[id(block)])
                elif message["role"] == "assistant":
                    name = "replies"
                else:
                    name = "results" if "tool_use_id" in block else "reminders" if is_reminder(block) else "prompts"
                sizes[name] += tokens_in(block)
        for feature in context.features:  # What the next request will add.
            for topic, said in (await feature.topics()).items():
                if said.text and topic not in talk.told:
                    sizes[_group(topic)] += tokens_in(said.text)
        return sizes


def _group(topic: str) -> str:
    return "editor and git" if topic in _EDITOR else topic.partition(":")[0]
