"""What a subagent takes from its lead. Whoever prompts it, it runs with its lead's rights, or fewer."""

from collections.abc import Callable
from dataclasses import dataclass, replace

from pillion.agent.access import SessionAccess
from pillion.agent.features.base import AgentContext
from pillion.agent.features.teams.team import Team
from pillion.config.agents import AgentType
from pillion.policy.calls import Mode
from pillion.sessions.backend import Capability
from pillion.sessions.client import SessionClient
from pillion.sessions.options import Options
from pillion.store.sessions import SessionRow
from pillion.workspace.editor_context import Mention

# The capabilities that a subagent lacks, and what a client that wants one is told.
UNSUPPORTED = {
    Capability.MODES: "a subagent's mode follows that of the session which started it. Change it there.",
    Capability.REWIND: "a subagent cannot be rewound. Rewinding the session that started it undoes its edits too.",
}
_USUAL_TURNS = 200
# From the mode that allows least to the one that allows most.
_BY_RIGHTS = (Mode.PLAN, Mode.DONT_ASK, Mode.DEFAULT, Mode.ACCEPT_EDITS, Mode.AUTO, Mode.BYPASS)


def mode_under(leads: Mode, wanted: Mode | None) -> Mode:
    """The mode of a subagent whose type asks for `wanted`, while its lead is in the mode `leads`.

    A type of agent can only lower the mode. It cannot turn on questions that are off, or auto mode's classifier.
    """
    if wanted is None or leads is Mode.DONT_ASK:
        return leads
    lower = min(leads, wanted, key=_BY_RIGHTS.index)
    if lower is Mode.AUTO and leads is not Mode.AUTO:
        return Mode.DEFAULT
    return lower


@dataclass(frozen=True, slots=True)
class SubagentPolicy:
    """Decides a subagent's mode, limits and client from those that its lead has now."""

    agent_type: AgentType
    team: Team
    lead: AgentContext
    lead_access: SessionAccess
    send_to_lead: Callable[[Mention], None]

    @property
    def mode(self) -> Mode:
        return mode_under(self.lead.log.history.mode, self.agent_type.mode)

    @property
    def inherited_limits(self) -> Options:
        return self.lead_access.persistent_options

    @property
    def lead_client(self) -> SessionClient:
        return self.lead_access.driver

    def first_client(self, row: SessionRow) -> SessionClient:
        """The lead's client, with the options that the subagent was started with."""
        return replace(self.lead_client, options=Options.model_validate_json(row.options))

    def turn_client(self, attached: SessionClient | None) -> SessionClient:
        """The client that a turn runs for: the lead's, even if a client `attached` to the subagent began the turn."""
        lead_options = self.lead_client.options
        is_attached_script = attached is not None and attached.options.unattended
        changes = {
            "mode": None,
            "max_turns": self.agent_type.max_turns or _USUAL_TURNS,
            "unattended": lead_options.unattended or is_attached_script,
        }
        return replace(self.lead_client, options=lead_options.model_copy(update=changes))
