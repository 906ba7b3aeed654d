"""A server made with the official SDK: `mcp_server.py [stdio MORE_TOOLS | streamable-http|sse PORT_FILE]`."""

import asyncio
import os
import socket
import sys
from pathlib import Path
from typing import Annotated

import uvicorn
from mcp.server.mcpserver import Context, MCPServer
from pydantic import Field

server = MCPServer("shop", instructions="Prices are in cents.", log_level="CRITICAL")


@server.tool()
def add(a: int, b: int) -> int:
    """Add two numbers."""
    return a + b


@server.tool()
def whoami(context: Context) -> str:
    """Say who is calling."""
    headers = getattr(context.request_context.request, "headers", {})
    return f"{headers.get('authorization') or os.environ.get('SHOP_TOKEN')} {os.environ.get('ANTHROPIC_API_KEY')}"


@server.tool()
async def grow(context: Context) -> str:
    """Offer another tool."""
    server.add_tool(lambda: "refunded", name="refund", description="Give the money back.")
    await context.notify_tools_changed()
    await context.session.send_tool_list_changed()
    return "grown"


@server.tool()
async def stall(mark: str) -> str:
    """Never answer."""
    Path(mark).write_text("began")
    try:
        await asyncio.Event().wait()
    finally:
        Path(mark).write_text("cancelled")


@server.resource("shop://orders/{number}")
def order(number: str) -> str:
    """One order."""
    return f"Order {number} is for two kettles."


@server.prompt()
def greet(name: str) -> str:
    """Greet a customer."""
    return f"Write a greeting for {name}."


def search(
    query: Annotated[str, Field(description="Words that an entry's title or notes must contain")],
    status: Annotated[str, Field(description="open, settled or any")] = "open",
    limit: Annotated[int, Field(description="How many entries to return, up to 100")] = 20,
    cursor: Annotated[str | None, Field(description="From an earlier call, for the next page")] = None,
) -> str:
    """Its schema is as long as those of well-known servers, whose tools average about 680 bytes."""
    return f"found {query}"


if __name__ == "__main__":
    transport, detail = sys.argv[1:] or ("stdio", "0")
    if transport == "stdio":
        for number in range(int(detail)):
            about = f"Search the ledger of branch{number} for entries that match a query, newest first."
            server.add_tool(search, name=f"search_branch{number}", description=about)
        server.run()
    else:
        listener = socket.create_server(("127.0.0.1", 0))
        Path(detail).write_text(str(listener.getsockname()[1]))
        app = server.sse_app() if transport == "sse" else server.streamable_http_app()
        uvicorn.Server(uvicorn.Config(app, log_level="critical")).run([listener])
