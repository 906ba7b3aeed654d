"""What becomes of a prompt before the model hears of it: parts may turn it away, and a slash command runs."""

import os
import re

from pillion.agent.features.base import AgentContext, Command
from pillion.agent.features.skills.feature import Skills
from pillion.errors import PillionError
from pillion.sessions.history import Event

_COMMAND = re.compile(r"/([\w:.-]+)(?:\s+(.*))?", re.DOTALL)


def commands(seat: AgentContext) -> dict[str, Command]:
    """A team's own command takes the place of ours."""
    return {name: one for part in (*seat.parts, seat.part(Skills)) for name, one in part.commands().items()}


async def expand_prompts(seat: AgentContext) -> list[Event]:
    """The queued prompts, ready to be sent. What became of each is stored, so that a restart runs no command twice."""
    seen: set[int] = set()
    while prompt := next((one for one in seat.log.history.queued if one["seq"] not in seen), None):
        seen.add(prompt["seq"])
        if prompt.get("is_expanded") or prompt.get("sender"):
            continue
        seat.skill_paths = ()
        try:
            text = await _expand(seat, prompt["text"])
        except PillionError as error:
            seat.log.append("expansion", prompts=[prompt["seq"]], text=None, error=str(error), paths=_quoted(seat))
        else:
            if text != prompt["text"]:
                seat.log.append("expansion", prompts=[prompt["seq"]], text=text, error=None, paths=_quoted(seat))
    return list(seat.log.history.queued)


def _quoted(seat: AgentContext) -> list[str]:
    return list(map(str, seat.skill_paths))


async def _expand(seat: AgentContext, text: str) -> str | None:
    for part in seat.parts:
        await part.on_prompt(text)
    if not (found := _COMMAND.fullmatch(text.strip())):
        return text
    if command := commands(seat).get(found[1]):
        return await command.run(found[2] or "")
    if os.path.lexists(f"/{found[1]}"):  # As in "/tmp is full".
        return text
    raise PillionError(f"there is no command /{found[1]}. /help lists them.")
