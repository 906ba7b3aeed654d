"""Every part, in the order in which they are asked."""

from pillion.agent.parts.auto import AutoMode
from pillion.agent.parts.base import Part
from pillion.agent.parts.hooks import Hooks
from pillion.agent.parts.instructions import Instructions
from pillion.agent.parts.memory import Memory
from pillion.agent.parts.navigation import Navigation
from pillion.agent.parts.notebooks import Notebooks
from pillion.agent.parts.reminders import ReminderRules
from pillion.agent.parts.sandbox import Sandbox
from pillion.agent.parts.servers import Servers
from pillion.agent.parts.skills import Skills
from pillion.agent.parts.telemetry import Telemetry
from pillion.agent.parts.web import Web

PARTS: tuple[type[Part], ...] = (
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
    Telemetry,
)
