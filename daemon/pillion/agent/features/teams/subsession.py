"""A subagent's session. Whoever prompts it, it runs with its lead's rights, or fewer."""

from dataclasses import replace

from pillion.agent.features.teams.team import Team
from pillion.agent.model.client import ModelClient
from pillion.config.agents import AgentType
from pillion.errors import PillionError
from pillion.policy.calls import Mode
from pillion.sessions.client import SessionClient
from pillion.sessions.options import Options
from pillion.sessions.session import Session
from pillion.store.sessions import SessionRow
from pillion.workspace.editor_context import Mention
from pillion.workspace.view import AgentView

_USUAL_TURNS = 200
_BY_RIGHTS = (Mode.PLAN, Mode.DONT_ASK, Mode.DEFAULT, Mode.ACCEPT_EDITS, Mode.AUTO, Mode.BYPASS)


def mode_under(leads: Mode, wanted: Mode | None) -> Mode:
    """An agent's file can lower its mode. It can turn on neither questions that are off, nor the classifier."""
    if wanted is None or leads is Mode.DONT_ASK:
        return leads
    lesser = min(leads, wanted, key=_BY_RIGHTS.index)
    return Mode.DEFAULT if lesser is Mode.AUTO and leads is not Mode.AUTO else lesser


class Subsession(Session):
    def __init__(self, row: SessionRow, view: AgentView, client: ModelClient, lead: Session, kind: AgentType) -> None:
        self._lead, self._kind = lead, kind
        options = Options.model_validate_json(row.options)
        super().__init__(row, lead.log.table, view, client, replace(lead._driver, options=options), lead.context.team)

    def follow(self) -> None:
        """Take on the lead's mode and its denials, as they are now."""
        self._persistent_options = self._lead._persistent_options.lasting(self._persistent_options, self.cwd)
        self._place.permissions.tighten(self._permissions(self._driver))
        super().set(mode_under(self._lead.log.history.mode, self._kind.mode), None)

    def attach(self, client: SessionClient) -> Mode:
        self._persistent_options = client.options.lasting(self._persistent_options, self.cwd)
        self.log.table.describe(self.id, options=self._persistent_options.model_dump_json())
        self.follow()
        self.clients.append(client)
        self._warn_of_denied_files()
        self._start_turn(client)
        return self.log.history.mode

    def set(self, mode: Mode | None, model: str | None) -> None:
        if mode:
            raise PillionError("a subagent's mode follows that of the session which started it. Change it there.")
        super().set(None, model)

    async def rewind(self, to: int, *, files: bool, conversation: bool) -> dict[str, object]:
        raise PillionError("a subagent cannot be rewound. Rewinding the session that started it undoes its edits too.")

    def _join_team(self, team: Team) -> None:
        context, leads = self.context, self._lead.context
        context.team, context.parent, context.agent_type, context.checkpoints = (
            team,
            leads,
            self._kind,
            leads.checkpoints,
        )

    def _use_client(self, client: SessionClient) -> None:
        driver = self._lead._driver
        own = {
            "mode": None,
            "max_turns": self._kind.max_turns or _USUAL_TURNS,
            "unattended": driver.options.unattended or (client in self.clients and client.options.unattended),
        }
        super()._use_client(replace(driver, options=driver.options.model_copy(update=own)))

    def _start_turn(self, client: SessionClient) -> None:
        super()._start_turn(client if client in self.clients else self._lead._driver)

    def _end_bypass_if_left(self, client: SessionClient) -> None:
        pass

    def _mentioned(self, mention: Mention) -> None:
        """An editor sends to the agent that was active last, which is seldom the one that the user talks to."""
        (super()._mentioned if self.clients else self._lead._mentioned)(mention)
