"""MCP's handshake, and tools that can be listed and called."""

from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass
from typing import Any

from pillion import __version__
from pillion.agent.tools.schema import schema_of
from pillion.errors import PillionError
from pillion.rpc import INVALID_PARAMS, Method, Params, RpcError

VERSIONS = ("2024-11-05", "2025-03-26", "2025-06-18", "2025-11-25")
MAX_OPEN_DIFFS = 64


class _Client(Params):
    name: str = "agent"


class Initialize(Params):
    """The params of `initialize`."""

    protocolVersion: str = VERSIONS[-1]
    clientInfo: _Client = _Client()
    capabilities: dict[str, Any] = {}  # noqa: RUF012

    def answer(self) -> object:
        """The result of `initialize`, with the client's protocol version if that is supported, and else the newest."""
        return {
            "protocolVersion": self.protocolVersion if self.protocolVersion in VERSIONS else VERSIONS[-1],
            "capabilities": {"tools": {}},
            "serverInfo": {"name": "pillion", "version": __version__},
        }


class Call(Params):
    """The params of `tools/call`."""

    name: str
    arguments: Any = None


@dataclass(frozen=True)
class Tool:
    """An MCP tool. `run` takes an instance of `params`, and returns the text blocks of the result."""

    params: type[Params]
    run: Callable[[Any], Awaitable[list[str]]]
    description: str
    is_read_only: bool = False


class Toolset:
    """The tools that one agent can list and call, by name."""

    def __init__(self, tools: Mapping[str, Tool]) -> None:
        self._tools = tools

    def listing(self) -> list[dict[str, object]]:
        entries = []
        for name, tool in self._tools.items():
            entry: dict[str, object] = {
                "name": name,
                "description": tool.description,
                "inputSchema": schema_of(tool.params),
            }
            if tool.is_read_only:
                entry["annotations"] = {"readOnlyHint": True}
            entries.append(entry)
        return entries

    async def call(self, name: str, arguments: object) -> dict[str, object]:
        """Run a tool. A refusal or invalid arguments come back as a result with `isError`, for the model to read."""
        if not (tool := self._tools.get(name)):
            raise RpcError(INVALID_PARAMS, f"unknown tool {name[:100]!r}")
        failed = False
        try:
            texts = await Method(tool.params, tool.run)(arguments)
        except (PillionError, RpcError) as error:
            texts = [f"{name}: {error}"]
            failed = True
        assert isinstance(texts, list)
        return {"content": [{"type": "text", "text": text} for text in texts], "isError": failed}


def check_room_for_diff(open_diffs: int) -> None:
    if open_diffs >= MAX_OPEN_DIFFS:
        raise PillionError(f"{MAX_OPEN_DIFFS} diffs are open already, the limit for one agent.")
