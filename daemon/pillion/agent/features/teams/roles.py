"""The built-in types of agent, and the briefing that every subagent gets in its system prompt."""

from pillion.config.agents import AgentType, agent_types
from pillion.policy.calls import Mode
from pillion.policy.settings.effective import EffectiveSettings

GENERAL = "general-purpose"
_EDITING_TOOLS = ("Write", "Edit", "NotebookEdit")
_BUILT_IN = (
    AgentType(GENERAL, "Any task of several steps, with all your tools.", ""),
    AgentType(
        "Explore",
        "Finds things in the code, and changes nothing. Say how thorough to be.",
        "Search widely, then read what matters. Report the answer, with path:line for each claim, and not your route.",
        disallowed_tools=_EDITING_TOOLS,
        mode=Mode.PLAN,
    ),
    AgentType(
        "Plan",
        "Studies the code and designs a change, and changes nothing.",
        "Learn how the code does similar things. Report ordered steps, the files that each touches, and the risks.",
        disallowed_tools=_EDITING_TOOLS,
        mode=Mode.PLAN,
    ),
)


def known_types(book: EffectiveSettings | None) -> dict[str, AgentType]:
    """The types of agent by name. A type that a file defines replaces a built-in one of the same name."""
    types = {agent_type.name: agent_type for agent_type in _BUILT_IN}
    if book:
        from_files, _ = agent_types(book)
        types.update(from_files)
    return types


def briefing(name: str, *, is_teammate: bool) -> str:
    lines = [
        f"You are {name}, a subagent. The agent called lead gives you your work. It sees only your last reply, so "
        "put in that all that it needs."
    ]
    if is_teammate:
        lines.append(
            "You are one of a team. TaskList has the shared work: claim a task by setting it in_progress, and mark it "
            "completed before you take the next. SendMessage reaches the others. When nothing is left for you, end "
            "your turn. A message will wake you."
        )
    return " ".join(lines)
