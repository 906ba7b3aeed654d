"""Types of subagent, from `.claude/agents`."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

from pillion.config.item import Item
from pillion.policy.calls import Mode
from pillion.policy.rulebook import Rulebook


@dataclass(frozen=True, slots=True)
class AgentType:
    name: str
    description: str
    prompt: str
    file: Path | None = None  # None for a built-in one.
    tools: tuple[str, ...] | None = None  # None for all that its parent has.
    disallowed_tools: tuple[str, ...] = ()
    model: str | None = None  # None for its parent's.
    mode: Mode | None = None
    max_turns: int | None = None
    skills: tuple[str, ...] = ()
    hooks: Mapping[str, object] = field(default_factory=dict)  # As in settings. Empty until its file is trusted.
    background: bool = False
    in_worktree: bool = False


def agent_types(book: Rulebook) -> tuple[dict[str, AgentType], list[Item]]:
    """By name, and what became of each file."""
    return {}, []
