"""A large result goes to a file, and the model gets its two ends and the file's name."""

import asyncio
import uuid
from dataclasses import replace
from pathlib import Path

from pillion import home
from pillion.agent.conversation import CHARACTERS_PER_TOKEN
from pillion.agent.features.base import Feature, ToolCall
from pillion.agent.tools.base import Result
from pillion.agent.tools.read import Read
from pillion.files import write_atomically
from pillion.policy.paths.identity import real_path
from pillion.sessions.sources import forget_copy, results_folder, store_sources_of_copy

_MAX_LENGTH = 30_000
# For Read, which keeps below this by itself and can be asked for less, and for Skill, whose text is no use in part.
_MAX_READ_LENGTH = 60_000
_SHOWN_LENGTH = 10_000
_MAX_KEPT = 200


class LargeResults(Feature):
    """Shortens a result that is longer than its tool's limit, or than a sixth of the model's window."""

    async def begin_turn(self) -> None:
        folder = results_folder(self.context.log.id)
        self.context.tool_context.permissions.grant_reading(folder, real_path(folder))

    async def after_call(self, prepared: ToolCall, result: Result) -> Result:
        text = result.text
        is_read = isinstance(prepared.tool, Read)
        limit = _MAX_READ_LENGTH if is_read or prepared.tool.name == "Skill" else _MAX_LENGTH
        room = self.context.log.history.conversation.window * CHARACTERS_PER_TOKEN // 6
        if len(text) <= min(room, limit):
            return result
        third = min(room, _SHOWN_LENGTH) // 3
        if is_read:
            advice = "That is too much for your context. Read less, with offset and limit."
            # Without `on_kept`, the lines do not count as seen by the model.
            return replace(result, text=f"{text[: 2 * third]}\n[{advice}]", on_kept=None)
        try:
            file = await asyncio.to_thread(self._save, text, result.paths)
            where = f"All of it is in {file}, for Read or Grep."
        except OSError as error:
            where = f"It could not be saved: {error.strerror}."
        gap = f"[{len(text) - 3 * third:,} characters left out. {where}]"
        return replace(result, text=f"{text[:third]}\n{gap}\n{text[-2 * third :]}")

    def _save(self, text: str, paths: tuple[Path, ...]) -> Path:
        """Write a result that quotes `paths` to a new file, and remove the session's oldest such files."""
        folder = results_folder(self.context.log.id)
        home.make_private(str(folder))
        for old in sorted(folder.iterdir(), key=lambda file: file.stat().st_mtime)[:-_MAX_KEPT]:
            old.unlink(missing_ok=True)
            forget_copy(old)
        file = folder / f"{uuid.uuid4().hex[:8]}.txt"
        store_sources_of_copy(file, paths)
        write_atomically(file, text.encode(errors="replace"), mode=0o600)
        return file
