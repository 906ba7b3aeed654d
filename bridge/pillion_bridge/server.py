"""A workspace's bridge: the listeners through which outside agents reach it."""

import asyncio
from collections.abc import Container, Iterable
from pathlib import Path

from pillion.tasks import Tasks
from pillion_bridge.claude.server import ClaudeServer
from pillion_bridge.gemini.companion import Companion
from pillion_bridge.mcp.session import Admit

_RESTORE_SECONDS = 3.0


class Bridge:
    """One listener for Claude Code and one for Gemini CLI, each on loopback only and behind a token of its own.

    The bridge's `port` and `lock` are those of Claude Code's listener.
    """

    def __init__(
        self,
        root: Path,
        admit: Admit,
        claude_folders: Iterable[Path],
        last_port: int | None,
        reserved: Container[int],
    ) -> None:
        self._claude = ClaudeServer(root, admit, claude_folders, last_port, reserved)
        self.gemini = Companion(root, admit)
        self._claude.start()
        self._tasks = Tasks()
        self._tasks.start(self._stay_published())

    @property
    def port(self) -> int:
        return self._claude.port

    @property
    def lock(self) -> Path | None:
        return self._claude.lock

    @property
    def claude_folders(self) -> set[Path]:
        return self._claude.config_folders

    def publish(self, claude_folders: Iterable[Path]) -> None:
        self._claude.publish(claude_folders)

    def close(self) -> None:
        self._claude.close()
        self.gemini.close()
        self._tasks.cancel()

    async def _stay_published(self) -> None:
        """Restore the files by which agents find this bridge. A slow timer wakes far less often than a watch would."""
        while True:
            await asyncio.sleep(_RESTORE_SECONDS)
            self._claude.restore()
            self.gemini.restore()
