"""An LSP editor with its own plain-string model of a buffer, behind the real `pillion lsp`."""

import asyncio
import itertools
import json
from pathlib import Path

from tests.kit.waiting import PATIENCE, until

_CODECS = {"utf-8": ("utf-8", 1), "utf-16": ("utf-16-le", 2), "utf-32": ("utf-32-le", 4)}


def position(text, offset, encoding):
    codec, width = _CODECS[encoding]
    before = text[:offset]
    return {"line": before.count("\n"), "character": len(before.rpartition("\n")[2].encode(codec)) // width}


def offset_of(text, where, encoding):
    codec, width = _CODECS[encoding]
    lines = text.split("\n")
    if where["line"] >= len(lines):
        return len(text)
    column = len(lines[where["line"]].encode(codec)[: where["character"] * width].decode(codec))
    return sum(len(line) + 1 for line in lines[: where["line"]]) + column


class Doc:
    def __init__(self, editor, path, uri, text):
        self.editor = editor
        self.path = path
        self.uri = uri
        self.text = text
        self.version = 0
        self.id = {"uri": uri}
        self.codec = "utf-8"

    @property
    def on_disk(self):
        return self.path.read_bytes().decode()

    @property
    def hunks(self):
        return self.marks("pillion")

    def marks(self, source):
        return [mark for mark in self.editor.diagnostics.get(self.uri, []) if mark["source"] == source]

    def range(self, start, end):
        encoding = self.editor.encoding
        return {"start": position(self.text, start, encoding), "end": position(self.text, end, encoding)}

    def range_of(self, text):
        start = self.text.index(text)
        return self.range(start, start + len(text))

    def line_start(self, line):
        return offset_of(self.text, {"line": line, "character": 0}, "utf-32")

    def splice(self, start, end, text):
        change = {"range": self.range(start, end), "text": text}
        self.text = self.text[:start] + text + self.text[end:]
        self.version += 1
        params = {"textDocument": {"uri": self.uri, "version": self.version}, "contentChanges": [change]}
        self.editor.notify("textDocument/didChange", params)

    def apply(self, edits):
        for edit in reversed(edits):
            start, end = (offset_of(self.text, edit["range"][side], self.editor.encoding) for side in ("start", "end"))
            self.splice(start, end, edit["newText"])

    async def type(self, line, text):
        self.splice(self.line_start(line), self.line_start(line), text)
        await self.editor.settled()

    async def replace(self, old, new):
        self.splice(start := self.text.index(old), start + len(old), new)
        await self.editor.settled()

    async def save(self):
        await self.editor.request("textDocument/willSaveWaitUntil", {"textDocument": self.id, "reason": 1})
        self.path.write_bytes(self.text.encode(self.codec))
        self.editor.notify("textDocument/didSave", {"textDocument": self.id})
        await self.editor.settled()

    async def report_encoding(self, name):
        self.editor.notify("pillion/encoding", {"uri": self.uri, "encoding": name})
        await self.editor.settled()

    async def close(self):
        self.editor.notify("textDocument/didClose", {"textDocument": self.id})
        await self.editor.settled()

    async def actions(self, where, diagnostics=()):
        params = {"textDocument": self.id, "range": where, "context": {"diagnostics": list(diagnostics)}}
        return (await self.editor.request("textDocument/codeAction", params))["result"]

    async def select(self, text, diagnostics=()):
        return await self.actions(self.range_of(text), diagnostics)

    async def action(self, title, line=0):
        async def offered():
            actions = await self.actions(self.range(self.line_start(line), self.line_start(line)))
            return next((action for action in actions or () if action["title"].startswith(title)), None)

        return await until(offered, explain=lambda: f"a code action {title!r} at line {line}")

    async def choose(self, title, line=0):
        await self.editor.run(await self.action(title, line))

    async def shows(self, text):
        await until(lambda: self.text == text, explain=lambda: f"{text!r}, but {self.text!r}")
        await self.editor.settled()

    async def has_hunks(self, count):
        await until(lambda: len(self.hunks) == count, explain=lambda: f"{count} hunks, but {self.hunks}")
        return self.hunks


class Editor:
    def __init__(
        self,
        process,
        root,
        *,
        name="fake",
        encoding="utf-16",
        rootless=False,
        options=None,
        spelling=Path,
        process_id=None,
    ):
        self.process = process
        self.root = root
        self.name = name
        self.encoding = encoding
        self.rootless = rootless
        self.options = options
        self.spelling = spelling
        self.process_id = process_id
        self.docs = {}
        self.diagnostics = {}
        self.messages = []
        self.on_edit = self.take_edit
        self._ids = itertools.count(1)
        self._replies = {}
        self._listening = asyncio.create_task(self._listen())

    async def initialize(self):
        params = {
            "processId": self.process_id,
            "rootUri": None if self.rootless else self.spelling(self.root).as_uri(),
            "clientInfo": {"name": self.name},
            "initializationOptions": self.options,
            "capabilities": {"general": {"positionEncodings": [self.encoding]}},
        }
        self.greeting = await self.request("initialize", params)
        self.notify("initialized", {})
        await self.settled()

    async def close(self):
        self._listening.cancel()
        await asyncio.gather(self._listening, return_exceptions=True)

    async def quit(self):
        await self.request("shutdown", None)
        self.notify("exit", None)
        return await self.process.wait()

    async def open(self, name, on_disk=None, *, shown=None, uri=None):
        path = self.root / name
        if on_disk is not None:
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(on_disk.encode())
        text = path.read_bytes().decode("utf-8-sig") if shown is None else shown
        doc = Doc(self, path, uri or self.spelling(path).as_uri(), text)
        self.docs[doc.uri] = doc
        item = {"uri": doc.uri, "languageId": "python", "version": 0, "text": text}
        self.notify("textDocument/didOpen", {"textDocument": item})
        await self.settled()
        return doc

    async def open_encoded(self, name, text, codec, *, reports=True):
        """Write a file in `codec` and open it. With `reports`, name the encoding as a plugin does."""
        (self.root / name).write_bytes(text.encode(codec))
        doc = await self.open(name, shown=text)
        doc.codec = codec
        if reports:
            await doc.report_encoding(codec)
        return doc

    def send_raw(self, body):
        self.process.stdin.write(b"Content-Length: %d\r\n\r\n%s" % (len(body), body))

    def send(self, **message):
        self.send_raw(json.dumps({"jsonrpc": "2.0", **message}).encode())

    def notify(self, method, params):
        self.send(method=method, params=params)

    async def request(self, method, params):
        id = next(self._ids)
        self._replies[id] = asyncio.get_running_loop().create_future()
        self.send(id=id, method=method, params=params)
        async with asyncio.timeout(PATIENCE):
            return await self._replies[id]

    async def settled(self):
        """Returns once the daemon has handled all that was sent before."""
        params = {"textDocument": {"uri": "none:"}, "position": {"line": 0, "character": 0}}
        while (await self.request("textDocument/hover", params)).get("error", {}).get("code") == -32801:
            pass

    async def run(self, action):
        assert "edit" not in action
        command = {key: action["command"][key] for key in ("command", "arguments")}
        reply = await self.request("workspace/executeCommand", command)
        assert "error" not in reply, reply

    def got(self, method):
        return [message["params"] for message in self.messages if message.get("method") == method]

    @property
    def notices(self):
        return [params["message"] for params in self.got("window/showMessage")]

    async def is_told(self, *words):
        def told():
            return [notice for notice in self.notices if all(word in notice for word in words)]

        return (await until(told, explain=lambda: f"{words} among {self.notices}"))[-1]

    def take_edit(self, doc, version, edits):
        is_current = version == doc.version
        if is_current:
            doc.apply(edits)
        return is_current

    def refuse_edits(self):
        self.on_edit = lambda *_: False

    async def _listen(self):
        while True:
            header = await self.process.stdout.readuntil(b"\r\n\r\n")
            body = await self.process.stdout.readexactly(int(header.split()[1]))
            self.messages.append(message := json.loads(body.decode()))
            method, params = message.get("method"), message.get("params")
            if method == "textDocument/publishDiagnostics":
                self.diagnostics[params["uri"]] = params["diagnostics"]
            elif method == "workspace/applyEdit":
                [change] = params["edit"]["documentChanges"]
                target = change["textDocument"]
                applied = self.on_edit(self.docs[target["uri"]], target["version"], change["edits"])
                self.send(id=message["id"], result={"applied": applied})
            elif method and "id" in message:
                self.send(id=message["id"], result={"success": True} if method == "window/showDocument" else None)
            elif not method and (reply := self._replies.pop(message["id"], None)):
                reply.set_result(message)
