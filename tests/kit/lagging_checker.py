"""A language server that complains of the word BROKEN: `lagging_checker.py SECONDS`.

It names no version, as some real ones do. It exits on the word CRASH, and stops answering on HANG.
"""

import json
import sys
import threading


def send(**message):
    body = json.dumps({"jsonrpc": "2.0", **message}).encode()
    sys.stdout.buffer.write(b"Content-Length: %d\r\n\r\n%s" % (len(body), body))
    sys.stdout.buffer.flush()


def publish(uri, text):
    places = [{"line": number, "character": 0} for number, line in enumerate(text.split("\n")) if "BROKEN" in line]
    items = [{"range": {"start": at, "end": at}, "message": "broken"} for at in places]
    send(method="textDocument/publishDiagnostics", params={"uri": uri, "diagnostics": items})


while header := sys.stdin.buffer.readline():
    while sys.stdin.buffer.readline().strip():
        pass
    message = json.loads(sys.stdin.buffer.read(int(header.split(b":")[1])))
    if "id" in message:
        send(id=message["id"], result={"capabilities": {"diagnosticProvider": None}})
    elif message["method"] in ("textDocument/didOpen", "textDocument/didChange"):
        document = message["params"]["textDocument"]
        text = message["params"].get("contentChanges", [document])[0]["text"]
        if "CRASH" in text:
            sys.exit(3)
        if "HANG" in text:
            sys.stdin.buffer.read()
        threading.Timer(float(sys.argv[1]), publish, (document["uri"], text)).start()
