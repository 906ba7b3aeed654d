"""An MCP server as people write them by hand. It pages its tools, logs to stdout, and misbehaves on request."""

import json
import os
import sys
import time

REVISION = os.environ.get("REVISION")  # If set, it knows no handshake.
ANY = {"type": "object"}
TOOLS = {
    "reply": ANY,
    "crash": ANY,
    "pid": ANY,
    "files.read": ANY,
    "files_read": ANY,
    "long" * 20: ANY,
    "either": ANY | {"oneOf": [{"required": ["a"]}, {"required": ["b"]}]},
}


def answer(method, params):
    match method, params.get("name"):
        case "initialize", _:
            able = {"tools": {}, "resources": {}}
            return {"protocolVersion": "2024-11-05", "capabilities": able, "serverInfo": {"name": "x", "version": "1"}}
        case "server/discover", _ if REVISION:
            return {"supportedVersions": [REVISION], "capabilities": {"tools": {}}}
        case "tools/list", _:
            at = int(params.get("cursor") or 0)
            page = [{"name": name, "inputSchema": TOOLS[name]} for name in list(TOOLS)[at : at + 3]]
            return {"tools": page} | ({"nextCursor": str(at + 3)} if at + 3 < len(TOOLS) else {})
        case "resources/read", _:
            return {"contents": [{"uri": params["uri"], "text": "the resource's text"}]}
        case "tools/call", "reply":
            return params["arguments"]
        case "tools/call", "crash":
            sys.exit(f"the token {os.environ.get('TOKEN')} has expired")
        case "tools/call", name:
            return {"content": [{"type": "text", "text": str(os.getpid()) if name == "pid" else name}]}
    sys.exit(f"unknown method {method}")


while len(sys.argv) > 1 and not os.path.exists(sys.argv[1]):  # It is not ready until that file exists.
    time.sleep(0.02)
print("Listening on stdio...", flush=True)
for line in sys.stdin:
    if "id" in (request := json.loads(line)):
        if REVISION and request["method"] == "initialize":
            reply = {"error": {"code": -32601, "message": "Method not found"}}
        else:
            newer = {"resultType": "complete", "ttlMs": 0, "cacheScope": "public"} if REVISION else {}
            reply = {"result": answer(request["method"], request.get("params") or {}) | newer}
        print(json.dumps({"jsonrpc": "2.0", "id": request["id"], **reply}), flush=True)
