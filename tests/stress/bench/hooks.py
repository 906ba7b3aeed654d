"""What MCP tools cost a request, and whether the cached prefix holds."""

import json
import sys
from pathlib import Path

from tests.kit.client import Client
from tests.kit.model import Model, calls, extends, says
from tests.stress.bench.figures import report

SERVER = Path(__file__).parents[2] / "kit/mcp_server.py"
OFFERED = 200


async def tool_search(project):
    model = Model()
    try:
        await _tool_bytes(project, model)
        await _prefix(project, model)
    finally:
        await project.close()
        model.close()


async def _open(project, model, /, **options):
    declared = {"mcpServers": {"shop": {"command": sys.executable, "args": [str(SERVER), "stdio", str(OFFERED - 4)]}}}
    options |= {"mcp_config": [json.dumps(declared)], "mode": "bypassPermissions"}
    client = await Client.open(project, model, options=options)
    await client.turn("/mcp shop")
    return client


async def _tool_bytes(project, model):
    """Naming a tool in `--tools` keeps it from being deferred, which gives the request without tool search."""
    client = await _open(project, model)
    served = [word for word in client.all("output")[0]["text"].split() if word.startswith("mcp__")]
    assert len(served) == OFFERED
    await client.turn("hi")
    deferred = model.requests[-1]
    own = [tool["name"] for tool in deferred["tools"] if tool["name"] not in ("ToolSearch", "UseTool")]
    await (await _open(project, model, tools=own + served)).turn("hi")
    naming = [block for block in deferred["messages"][0]["content"] if "Deferred tools" in block["text"]]
    ours, whole = _size(deferred["tools"] + naming), _size(model.requests[-1]["tools"])
    report(f"Tool bytes with {OFFERED} MCP tools, searched / listed", ours / whole, 0.1, f"{ours} / {whole} bytes")


async def _prefix(project, model):
    """Tools are found, called and added, in a window so small that it is compacted several times."""
    model.window, first = 24_000, len(model.requests)
    project.write("big.txt", "a line of some length\n" * 300)
    steps = []
    model.always(lambda request: steps.pop(0) if steps and "tools" in request else says("Done."))
    client = await _open(project, model, model="claude-small")
    for turn in range(40):
        steps += [
            calls("ToolSearch", query=f"ledger branch{turn}"),
            calls("UseTool", name=f"mcp__shop__search_branch{turn}", input={"query": "kettle"}),
            calls("mcp__shop__grow") if turn == 5 else calls("Read", file_path="big.txt"),
        ]
        assert (await client.turn(f"Turn {turn}"))["outcome"] == "done"
    requests = [one for one in model.requests[first:] if "tools" in one]
    compacted, replies = set(), 0
    for event in client.events:
        replies += event["type"] == "message" and event["role"] == "assistant"
        compacted.update([replies] * (event["type"] == "compaction"))
    assert len(requests) == replies
    pairs = [at for at in range(1, replies) if at not in compacted]
    broken = sum(not extends(requests[at - 1], requests[at]) for at in pairs)
    detail = f"of {len(pairs)}, between {len(compacted)} compactions"
    report("Requests that do not begin with the one before", broken, 0, detail)


def _size(value):
    return len(json.dumps(value, separators=(",", ":")).encode())
