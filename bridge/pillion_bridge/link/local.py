"""The daemon's end of a link. It trusts the far end no more than it trusts an agent."""

import asyncio
import contextlib
import itertools
import json
import os
import secrets
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Annotated, Literal, cast

from pydantic import Field

from pillion import limits
from pillion.errors import PillionError
from pillion.policy.paths.identity import real_path
from pillion.rpc import Params, Send
from pillion.text.display import printable
from pillion.workspace.view import AgentView
from pillion_bridge.claude.connection import ClaudeSession
from pillion_bridge.gemini.http import Endpoint, Session
from pillion_bridge.gemini.session import GeminiSession
from pillion_bridge.link.path_rewriter import LinkContext, PathRewriter, Recheck
from pillion_bridge.link.paths import PathMap
from pillion_bridge.link.remote_stub import SAMPLE_FILES, digest, sample_names
from pillion_bridge.link.streams import Streams
from pillion_bridge.link.websocket import serve_websocket
from pillion_bridge.mcp.session import Admit

_DIGEST_TIMEOUT = 30.0
_MAX_NAMED = 3
_ADVICE = "A link is for a shared or mounted tree."


class Request(Params):
    """The first line from `pillion link`, before any frame: its process id, and its `--name` and `--path`."""

    pid: int
    name: str | None
    path: str | None


class _Ready(Params):
    do: Literal["ready"]
    text: str
    roots: list[Annotated[str, Field(pattern=r"^/[^\x00]*$")]] = Field(min_length=1, max_length=2)
    ports: dict[Literal["claude", "gemini"], int] = Field(min_length=2)
    sample: dict[str, str] = Field(max_length=1000)


class _Frame(Params):
    do: str
    id: int = 0
    text: str = ""


def farewell(writer: asyncio.StreamWriter, why: str) -> None:
    """End a link, with a reason for the user."""
    writer.write(json.dumps({"do": "end", "text": why}).encode() + b"\n")
    writer.close()


class LocalEnd:
    """Serves one link: it starts the far end, and gives each agent that connects there a session in this workspace."""

    def __init__(
        self, root: Path, admit: Admit, warn: Callable[[str, str], None], writer: asyncio.StreamWriter
    ) -> None:
        self._root = root
        self._admit = admit
        self._warn = warn
        self._writer = writer
        self._token = secrets.token_urlsafe(32)
        self._ids = itertools.count()
        self._pending_digests: dict[int, asyncio.Future[str]] = {}

    async def run(self, request: Request, reader: asyncio.StreamReader) -> None:
        try:
            await self._send("start", root=request.path or str(self._root), token=self._token)
            while line := await reader.readline():
                fields = json.loads(line)
                if _Frame.model_validate(fields).do == "ready":  # What came before was meant for an earlier daemon.
                    await self._serve(request, _Ready.model_validate(fields), reader)
        except (ValueError, RecursionError):
            farewell(self._writer, "the far end said something that is not part of a link.")

    async def _serve(self, request: Request, ready: _Ready, reader: asyncio.StreamReader) -> None:
        hostname = ready.text.partition(".")[0]
        self._name = name = printable(request.name or hostname)[:20]
        self._paths = PathMap(self._root, ready.roots)
        link = LinkContext(self._paths, lambda client: self._admit(f"{client[:19]}@{name}"), request.pid, self._compare)

        def open_claude_session(send: Send) -> PathRewriter:
            return PathRewriter(ClaudeSession, send, link)

        def open_gemini_session(send: Send) -> Session:
            return cast(Session, PathRewriter(GeminiSession, send, link))

        http = Endpoint(self._token, open_gemini_session)
        websocket = partial(serve_websocket, token=self._token, open_session=open_claude_session)
        streams = Streams(self._send)
        await self._send("tell", text=self._instructions(ready))
        if differing := await asyncio.to_thread(self._differing_files, ready.sample):
            listed = ", ".join(differing[:_MAX_NAMED])
            if len(differing) > _MAX_NAMED:
                listed += f" and {len(differing) - _MAX_NAMED} more"
            self._warn_user(f"Files on {name} differ from those here: {listed}.")
        try:
            while line := await reader.readline():
                frame = _Frame.model_validate_json(line)
                match frame:
                    case _Frame(do="open", text="claude"):
                        await streams.open(frame.id, ready.ports["claude"], websocket)
                    case _Frame(do="open", text="gemini"):
                        await streams.open(frame.id, ready.ports["gemini"], http.serve)
                    case _Frame(do="data"):
                        streams.feed(frame.id, frame.text)
                    case _Frame(do="close"):
                        streams.end(frame.id)
                    case _Frame(do="digest"):
                        reply = self._pending_digests.get(frame.id)
                        if reply and not reply.done():
                            reply.set_result(frame.text)
        finally:
            http.close()
            streams.close()

    def _instructions(self, ready: _Ready) -> str:
        return (
            f"Linked {self._root} to {self._paths.there} on {self._name}, until Ctrl-C. In that folder, run one of:\n"
            f"  CLAUDE_CODE_SSE_PORT={ready.ports['claude']} claude --permission-mode default\n"
            f"  GEMINI_CLI_IDE_SERVER_PORT={ready.ports['gemini']} REMOTE_CONTAINERS=1 gemini"
        )

    def _digest_here(self, path: Path) -> str | None:
        """A local file's digest, or None for one that cannot be reviewed, being outside the workspace or too large."""
        with contextlib.suppress(PillionError, OSError, ValueError):
            real = real_path(path)
            if not real.is_relative_to(self._root):
                return None
            if real.exists() and real.stat().st_size > limits.FILE_BYTES:
                return None
            return digest(str(real))
        return None

    def _differing_files(self, sample: dict[str, str]) -> list[str]:
        """The names of the files that differ here from the far end's sample of digests."""
        if len(sample) < SAMPLE_FILES:  # The sample is the whole tree, so whatever it lacks is missing there.
            sample = dict.fromkeys(sample_names(str(self._root)), "") | sample
        return [name for name, there in sample.items() if self._digest_here(self._root / name) not in (None, there)]

    async def _digest_there(self, path: Path) -> str | None:
        """The digest of the far end's copy of a local file, or None if the far end does not answer."""
        reply: asyncio.Future[str] = asyncio.get_running_loop().create_future()
        id = next(self._ids)
        self._pending_digests[id] = reply
        try:
            await self._send("digest", id=id, path=str(self._paths.there / path.relative_to(self._root)))
            async with asyncio.timeout(_DIGEST_TIMEOUT):
                return await reply
        except TimeoutError:
            return None
        finally:
            del self._pending_digests[id]

    async def _matching_digest(self, path: Path, earlier: str) -> str | None:
        """The far file's digest, if it is `earlier` or that of the file here now. Otherwise None."""
        there = await self._digest_there(path)
        if there == earlier or there == await asyncio.to_thread(self._digest_here, path):
            return there
        return None

    async def _compare(self, view: AgentView, path: Path) -> Recheck | None:
        """Raise if a file differs between the ends. Return a check to repeat before its review's answer is sent."""
        # Whether a withheld file matches a digest is a fact about its text. The gate refuses its diff next.
        if not view.readable([path], "diff"):
            return None
        here = await asyncio.to_thread(self._digest_here, path)
        if here is None:
            return None
        name = os.path.relpath(path, self._root)
        matched = await self._matching_digest(path, here)
        if matched is None:
            self._warn_user(
                f"{name} differs on {self._name}, so its change is not reviewed here. Answer in the terminal."
            )
            raise PillionError(f"{name} differs between the two ends of the link. {_ADVICE}")

        async def recheck() -> bool:
            if await self._matching_digest(path, matched) is not None:
                return True
            self._warn_user(
                f"{name} changed on {self._name} during its review, so the agent was told to write nothing."
            )
            return False

        return recheck

    def _warn_user(self, headline: str) -> None:
        """Show a warning both in the editors and in the terminal of `pillion link`."""
        self._warn(printable(headline), _ADVICE)
        self._write("warn", text=f"{printable(headline)} {_ADVICE}")

    def _write(self, do: str, **fields: object) -> None:
        if not self._writer.is_closing():
            self._writer.write(json.dumps({"do": do, **fields}).encode() + b"\n")

    async def _send(self, do: str, **fields: object) -> None:
        self._write(do, **fields)
        with contextlib.suppress(ConnectionError):
            await self._writer.drain()
