"""What every MCP adapter shares: the handshake, and tools that can be listed and called."""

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
    protocolVersion: str = VERSIONS[-1]
    clientInfo: _Client = _Client()
    capabilities: dict[str, Any] = {}  # noqa: RUF012

    def answer(self) -> object:
        return {
            "protocolVersion": self.protocolVersion if self.protocolVersion in VERSIONS else VERSIONS[-1],
            "capabilities": {"tools": {}},
            "serverInfo": {"name": "pillion", "version": __version__},
        }


class Call(Params):
    name: str
    arguments: Any = None


@dataclass(frozen=True)
class Tool:
    params: type[Params]
    run: Callable[[Any], Awaitable[list[str]]]
    description: str
    is_read_only: bool = False


class Toolset:
    def __init__(self, tools: Mapping[str, Tool]) -> None:
        self._tools = tools

    def listing(self) -> list[dict[str, object]]:
        return [
            {"name": name, "description": tool.description, "inputSchema": schema_of(tool.params)}
            | ({"annotations": {"readOnlyHint": True}} if tool.is_read_only else {})
            for name, tool in self._tools.items()
        ]

    async def call(self, name: str, arguments: object) -> dict[str, object]:
        if not (tool := self._tools.get(name)):
            raise RpcError(INVALID_PARAMS, f"unknown tool {name[:100]!r}")
        try:
            texts, failed = await Method(tool.params, tool.run)(arguments), False
        except (PillionError, RpcError) as error:
            texts, failed = [f"{name}: {error}"], True
        assert isinstance(texts, list)
        return {"content": [{"type": "text", "text": text} for text in texts], "isError": failed}


def check_room_for_diff(open_diffs: int) -> None:
    if open_diffs >= MAX_OPEN_DIFFS:
        raise PillionError(f"{MAX_OPEN_DIFFS} diffs are open already, the limit for one agent.")
