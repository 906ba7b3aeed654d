"""Every part, in the order in which they are asked."""

from pillion.agent.parts.agents import Agents
from pillion.agent.parts.auto import AutoMode
from pillion.agent.parts.base import Part
from pillion.agent.parts.compaction import Compaction
from pillion.agent.parts.discovery import Discovery
from pillion.agent.parts.gauge import Gauge
from pillion.agent.parts.hooks import Hooks
from pillion.agent.parts.instructions import Instructions
from pillion.agent.parts.memory import Memory
from pillion.agent.parts.navigation import Navigation
from pillion.agent.parts.notebooks import Notebooks
from pillion.agent.parts.overflow import Overflow
from pillion.agent.parts.recall import Recall
from pillion.agent.parts.reminders import ReminderRules
from pillion.agent.parts.sandbox import Sandbox
from pillion.agent.parts.schedules import Schedules
from pillion.agent.parts.servers import Servers
from pillion.agent.parts.skills import Skills
from pillion.agent.parts.tasks import TaskBoard
from pillion.agent.parts.telemetry import Telemetry
from pillion.agent.parts.web import Web
from pillion.agent.parts.worktrees import Worktrees

PARTS: tuple[type[Part], ...] = (
    Agents,  # First, since a turn that waits for its subagents is not about to stop.
    Hooks,
    Instructions,
    Memory,
    Skills,
    ReminderRules,
    Servers,
    Sandbox,
    AutoMode,
    Web,
    Notebooks,
    Navigation,
    TaskBoard,
    Worktrees,
    Schedules,
    Telemetry,
    Compaction,
    Recall,
    Gauge,
    Discovery,
    Overflow,  # Last, so that the others see a result whole.
)
