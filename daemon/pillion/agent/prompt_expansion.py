"""What happens to a prompt before the model is sent it: features may refuse it, and a slash command in it runs."""

import os
import re

from pillion.agent.features.base import AgentContext, Command
from pillion.agent.features.skills.feature import Skills
from pillion.errors import PillionError
from pillion.sessions.history import QueuedPrompt

_COMMAND = re.compile(r"/([\w:.-]+)(?:\s+(.*))?", re.DOTALL)


def commands(context: AgentContext) -> dict[str, Command]:
    """Every slash command, by name. One from the user's or the project's files replaces a built-in one."""
    by_name: dict[str, Command] = {}
    for feature in (*context.features, context.feature(Skills)):
        by_name.update(feature.commands())
    return by_name


async def expand_prompts(context: AgentContext) -> list[QueuedPrompt]:
    """Expand the queued prompts, and return those that are to be sent.

    Each expansion is stored, so that a restart runs no command twice.
    """
    seen: set[int] = set()
    # The queue is read afresh each time, because more prompts can come while a command runs.
    while unseen := [prompt for prompt in context.log.history.queued if prompt["seq"] not in seen]:
        prompt = unseen[0]
        seen.add(prompt["seq"])
        if prompt["is_expanded"] or prompt.get("sender"):
            continue
        context.turn.reset_skill_paths()
        try:
            text = await _expand(context, prompt["text"])
        except PillionError as error:
            _store_expansion(context, prompt, text=None, error=str(error))
        else:
            if text != prompt["text"]:
                _store_expansion(context, prompt, text=text, error=None)
    return list(context.log.history.queued)


def _store_expansion(context: AgentContext, prompt: QueuedPrompt, *, text: str | None, error: str | None) -> None:
    paths = [str(path) for path in context.turn.skill_paths]
    context.log.append({"type": "expansion", "prompts": [prompt["seq"]], "text": text, "error": error, "paths": paths})


async def _expand(context: AgentContext, text: str) -> str | None:
    for feature in context.features:
        await feature.on_prompt(text)
    match = _COMMAND.fullmatch(text.strip())
    if not match:
        return text
    name, arguments = match.groups(default="")
    if command := commands(context).get(name):
        return await command.run(arguments)
    if os.path.lexists(f"/{name}"):  # The prompt begins with a path, as in "/tmp is full".
        return text
    raise PillionError(f"there is no command /{name}. /help lists them.")
