"""Every feature, in the order in which the loop and the pipeline call them."""

from pillion.agent.features.auto.feature import AutoMode
from pillion.agent.features.base import AgentContext, Feature
from pillion.agent.features.compaction.context_usage import ContextUsage
from pillion.agent.features.compaction.feature import Compaction
from pillion.agent.features.compaction.history_search import HistorySearch
from pillion.agent.features.compaction.large_results import LargeResults
from pillion.agent.features.hooks.feature import Hooks
from pillion.agent.features.instructions.feature import Instructions
from pillion.agent.features.instructions.memory import Memory
from pillion.agent.features.instructions.reminders import ReminderRules
from pillion.agent.features.mcp.feature import Servers
from pillion.agent.features.sandbox.feature import Sandbox
from pillion.agent.features.schedules import Schedules
from pillion.agent.features.skills.feature import Skills
from pillion.agent.features.teams.agent_tools import Agents
from pillion.agent.features.teams.task_tools import TaskBoard
from pillion.agent.features.teams.team import Team
from pillion.agent.features.teams.worktree_tools import Worktrees
from pillion.agent.features.telemetry.feature import Telemetry
from pillion.agent.features.tool_search import DeferredTools
from pillion.agent.features.web.feature import Web
from pillion.agent.tools.navigation import Navigation
from pillion.agent.tools.notebooks import Notebooks
from pillion.sessions.schedules.store import ScheduleStore


def create_features(context: AgentContext, team: Team, schedules: ScheduleStore) -> list[Feature]:
    return [
        Agents(context, team),  # First, since a turn that waits for its subagents is not about to stop.
        Hooks(context),
        Instructions(context),
        Memory(context),
        Skills(context),
        ReminderRules(context),
        Servers(context),
        Sandbox(context),
        AutoMode(context),
        Web(context),
        Notebooks(context),
        Navigation(context),
        TaskBoard(context, team),
        Worktrees(context, team),
        Schedules(context, schedules),
        Telemetry(context),
        Compaction(context),
        HistorySearch(context),
        ContextUsage(context),
        DeferredTools(context),
        LargeResults(context),  # Last, so that the others see a result whole.
    ]
