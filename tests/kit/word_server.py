"""A language server for *.txt, in which `let NAME …` defines a word. It exits when it is asked about CRASH."""

import json
import re
import sys
from pathlib import Path

opened, is_loading = {}, False


def places(pattern):
    texts = {file.as_uri(): file.read_text() for file in sorted(Path.cwd().glob("*.txt"))} | opened
    for uri, text in texts.items():
        for number, line in enumerate(text.split("\n")):
            for found in re.finditer(pattern, line):
                at = {"line": number, "character": len(line[: found.start()].encode("utf-16-le")) // 2}
                yield found, {"uri": uri, "range": {"start": at, "end": at}}


def word_at(params):
    asked = params["textDocument"]["uri"], params["position"]
    word = next(found[0] for found, at in places(r"\w+") if (at["uri"], at["range"]["start"]) == asked)
    return sys.exit(3) if word == "CRASH" else word


def answer(method, params):
    match method.rpartition("/")[2]:
        case "initialize":
            offered = ("definition", "references", "hover", "documentSymbol", "workspaceSymbol", "diagnostic")
            return {"capabilities": {f"{name}Provider": {} for name in offered}}
        case "definition":
            found = places(rf"(?<=let ){word_at(params)}\b")
            return [{"targetUri": at["uri"], "targetSelectionRange": at["range"]} for _, at in found]
        case "references":
            return [at for _, at in places(rf"\b{word_at(params)}\b")]
        case "hover":
            return {"contents": [found.string for found, _ in places(rf"let {word_at(params)}\b")]}
        case "symbol":
            return [{"name": found[0], "kind": 13, "location": at} for found, at in places(r"(?<=let )\w+")]
        case "documentSymbol":
            own = [(found, at) for found, at in places(r"(?<=let )\w+") if at["uri"] == params["textDocument"]["uri"]]
            return [{"name": found[0], "kind": 13, "selectionRange": at["range"]} for found, at in own]
    return None


while header := sys.stdin.buffer.readline():
    while sys.stdin.buffer.readline().strip():
        pass
    message = json.loads(sys.stdin.buffer.read(int(header.split(b":")[1])))
    params = message.get("params")
    if "id" in message:
        if message["method"] == "workspace/symbol" and (is_loading := not is_loading):
            outcome = {"error": {"code": -32801, "message": "Ask again"}}
        else:
            outcome = {"result": answer(message["method"], params)}
        body = json.dumps({"jsonrpc": "2.0", "id": message["id"], **outcome}).encode()
        sys.stdout.buffer.write(b"Content-Length: %d\r\n\r\n%s" % (len(body), body))
        sys.stdout.buffer.flush()
    elif message["method"] in ("textDocument/didOpen", "textDocument/didChange"):
        opened[params["textDocument"]["uri"]] = params.get("contentChanges", [params["textDocument"]])[0]["text"]
