"""The connection of a `pillion link`, which lasts as long as its workspace."""

import asyncio

from pillion.errors import PillionError
from pillion.tasks import Tasks
from pillion.workspace.caller import Caller
from pillion.workspace.registry import IDLE_SECONDS, Registry
from pillion.workspace.roots import find_root
from pillion.workspace.workspace import Workspace
from pillion_bridge.link.local import LocalEnd, Request, farewell


async def serve_link(
    reader: asyncio.StreamReader, writer: asyncio.StreamWriter, registry: Registry, caller: Caller
) -> None:
    request = Request.model_validate_json(await reader.readline())
    try:
        workspace = registry.open_for(find_root(caller.cwd, registry.roots), caller)
    except PillionError as error:
        farewell(writer, str(error))
        return

    def on_closed(closed: Workspace) -> None:
        if closed is workspace:
            farewell(writer, f"{workspace.root} was closed, so the link has ended.")

    async def keep_open() -> None:
        """Keep the workspace from closing as idle while the link has no agent."""
        while True:
            await asyncio.sleep(IDLE_SECONDS / 2)
            workspace.clients_changed()

    tasks = Tasks()
    tasks.start(keep_open())
    registry.closed.connect(on_closed)
    try:
        await LocalEnd(workspace.root, workspace.admit, workspace.notices.warn, writer).run(request, reader)
    finally:
        registry.closed.disconnect(on_closed)
        tasks.cancel()
