"""The parts of the daemon that every connection shares."""

from dataclasses import dataclass

from pillion.agent.host import Host
from pillion.service.bridges import Bridges
from pillion.service.checking import Checking
from pillion.service.reviews import ReviewDesk
from pillion.store.tables import WorkspaceTable
from pillion.workspace.registry import Registry


@dataclass(frozen=True, slots=True)
class Services:
    registry: Registry
    workspaces: WorkspaceTable
    bridges: Bridges
    checking: Checking
    reviews: ReviewDesk
    agent: Host
