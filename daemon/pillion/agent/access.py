"""Whose rights a session's turns run with."""

from pillion.policy.permissions import Permissions
from pillion.sessions.client import SessionClient
from pillion.sessions.options import Options
from pillion.sessions.session import Session


class SessionAccess:
    """The client that drives a session's turns, and the limits that hold for every client of that session.

    A client's denials stay with the session after it has left. Its grants hold only for its own turns.
    """

    def __init__(self, session: Session, first_client: SessionClient) -> None:
        self._session = session
        self._driver = first_client
        stored = Options.model_validate_json(session.row.options) if session.log.seq else first_client.options
        self._persistent_options = first_client.options.lasting(stored, session.cwd)

    @property
    def driver(self) -> SessionClient:
        """The client whose options and environment the current turn has, or the last turn had."""
        return self._driver

    @property
    def persistent_options(self) -> Options:
        return self._persistent_options

    def hand_to(self, client: SessionClient) -> None:
        self._driver = client

    def add_limits(self, options: Options) -> None:
        """Keep the denials among `options`."""
        self._persistent_options = options.lasting(self._persistent_options, self._session.cwd)

    def save(self) -> None:
        self._session.log.table.describe(self._session.id, options=self._persistent_options.model_dump_json())

    def permissions_for(self, client: SessionClient) -> Permissions:
        """The permissions of this client's turns. From now on, the session's view obeys the client's rules too."""
        session = self._session
        permissions, scope = client.permissions(session.root, session.cwd, self._persistent_options)
        permissions.open_workspaces = session.view.open_workspaces
        session.view.add_scopes([scope])
        return permissions
