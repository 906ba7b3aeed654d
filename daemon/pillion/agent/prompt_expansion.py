"""What becomes of a prompt before the model hears of it: features may turn it away, and a slash command runs."""

import os
import re

from pillion.agent.features.base import AgentContext, Command
from pillion.agent.features.skills.feature import Skills
from pillion.errors import PillionError
from pillion.protocol.events import Event

_COMMAND = re.compile(r"/([\w:.-]+)(?:\s+(.*))?", re.DOTALL)


def commands(context: AgentContext) -> dict[str, Command]:
    """A team's own command takes the place of ours."""
    return {
        name: one
        for feature in (*context.features, context.feature(Skills))
        for name, one in feature.commands().items()
    }


async def expand_prompts(context: AgentContext) -> list[Event]:
    """The queued prompts, ready to be sent. What became of each is stored, so that a restart runs no command twice."""
    seen: set[int] = set()
    while prompt := next((one for one in context.log.history.queued if one["seq"] not in seen), None):
        seen.add(prompt["seq"])
        if prompt.get("is_expanded") or prompt.get("sender"):
            continue
        context.turn.reset_skill_paths()
        try:
            text = await _expand(context, prompt["text"])
        except PillionError as error:
            context.log.append(
                {
                    "type": "expansion",
                    "prompts": [prompt["seq"]],
                    "text": None,
                    "error": str(error),
                    "paths": _quoted(context),
                }
            )
        else:
            if text != prompt["text"]:
                context.log.append(
                    {
                        "type": "expansion",
                        "prompts": [prompt["seq"]],
                        "text": text,
                        "error": None,
                        "paths": _quoted(context),
                    }
                )
    return list(context.log.history.queued)


def _quoted(context: AgentContext) -> list[str]:
    return list(map(str, context.turn.skill_paths))


async def _expand(context: AgentContext, text: str) -> str | None:
    for feature in context.features:
        await feature.on_prompt(text)
    if not (found := _COMMAND.fullmatch(text.strip())):
        return text
    if command := commands(context).get(found[1]):
        return await command.run(found[2] or "")
    if os.path.lexists(f"/{found[1]}"):  # As in "/tmp is full".
        return text
    raise PillionError(f"there is no command /{found[1]}. /help lists them.")
