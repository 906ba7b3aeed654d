"""Someone at an editor."""

import contextlib

from tests.stress.faults.ledger import CANARY, words


class Typist:
    def __init__(self, stage, name, files):
        self._stage, self._ledger, self._random = stage, stage.ledger, stage.random
        self.name = name
        self._files = files
        self.editor = None
        self.docs = {}
        self.unsaved = {}  # Words that this editor alone has, each with its file's name.
        self._loaded = {}  # What each file held when it was last read or saved.

    @property
    def moves(self):
        return {
            self.type: 9,
            self.retype: 3,
            self.save: 7,
            self.reload: 2,
            self.reopen: 1,
            self.select: 3,
            self.handle_secret: 3,
            self.answer: 4,
            self.restart_server: 0.25,
        }

    @property
    def missing(self):
        owed = self._ledger.owed
        return [word for word, name in self.unsaved.items() if word in owed and word not in words(self.docs[name].text)]

    async def is_served(self):
        """A shim with no daemon answers null."""
        params = {"textDocument": self.docs[self._files[0]].id}
        return (await self.editor.request("textDocument/codeLens", params)).get("result") is not None

    async def start(self):
        """Buffers that were open stay as they are, and the new shim knows no base for them."""
        self.editor = await self._stage.project.editor(name=self.name)
        for name in (*self._files, *self._stage.secrets):
            await self._open(name, self.docs[name].text if name in self.docs else None)

    async def _open(self, name, shown=None):
        if shown is None:
            shown = self._loaded[name] = self._stage.project.read(name)
        self.docs[name] = await self.editor.open(name, shown=shown)

    def _pick(self):
        name = self._random.choice(self._files)
        return name, self.docs[name]

    def _line(self, doc):
        return int(self._random.random() * doc.text.count("\n"))

    async def type(self):
        name, doc = self._pick()
        at, word = doc.line_start(self._line(doc)), self._ledger.wrote(name, "typed")
        doc.splice(at, at, f"{word}\n")
        self.unsaved[word] = name
        return f"{word} in {name}"

    async def retype(self):
        """It takes more lines than it gives, which keeps the files short enough for changes to collide."""
        name, doc = self._pick()
        line = self._line(doc)
        start, end = doc.line_start(line), doc.line_start(line + 1 + doc.text.count("\n") // 5)
        self._ledger.release(gone := doc.text[start:end].split())
        doc.splice(start, end, f"{(word := self._ledger.wrote(name, 'typed'))}\n")
        self.unsaved[word] = name
        return f"{gone} as {word} in {name}"

    async def save(self):
        """Editors warn before they overwrite a changed file. It is safe to insist once Pillion has seen the file."""
        name, doc = self._pick()
        before = doc.on_disk
        reply = await self.editor.request("textDocument/willSaveWaitUntil", {"textDocument": doc.id, "reason": 1})
        on_disk = doc.on_disk
        is_forced = on_disk != self._loaded[name] and not words(on_disk) <= words(doc.text)
        is_guarded = reply.get("result") == [] and self._stage.is_calm and on_disk == before
        if is_forced and not (is_guarded and self._random.random() < 0.5):
            return None
        doc.path.write_bytes(doc.text.encode())
        self._loaded[name] = doc.text
        self.editor.notify("textDocument/didSave", {"textDocument": doc.id})
        self.unsaved = {word: its for word, its in self.unsaved.items() if its != name}
        if is_forced:
            self._ledger.counts["forced saves"] += 1
            await self.editor.settled()
            self._stage.note(f"{self.name} forces {name}: {on_disk.split()} to {doc.text.split()}")
            await self._stage.await_words(name, words(on_disk) - words(doc.text), in_buffers=False)
        return f"{name}{' by force' * is_forced}: {doc.text.split()}"

    async def reload(self):
        """An editor reads a changed file by itself, if the buffer is not modified."""
        name, doc = self._pick()
        if doc.text != self._loaded[name] or (on_disk := doc.on_disk) in (doc.text, ""):
            return None
        doc.splice(0, len(doc.text), on_disk)
        self._loaded[name] = on_disk
        return name

    async def reopen(self):
        name, doc = self._pick()
        self._ledger.release(words(doc.text) - words(doc.on_disk))
        self.editor.notify("textDocument/didClose", {"textDocument": doc.id})
        await self._open(name)
        return f"{name}, and discards what was not saved"

    async def _select_all(self, doc, *problems):
        params = {"textDocument": doc.id, "range": doc.range(0, len(doc.text)), "context": {"diagnostics": problems}}
        await self.editor.request("textDocument/codeAction", params)

    async def select(self):
        name, doc = self._pick()
        await self._select_all(doc)
        return name

    async def handle_secret(self):
        doc = self.docs[name := self._random.choice(self._stage.secrets)]
        doc.splice(0, doc.line_start(1), f"{self._ledger.word(CANARY)}\n")
        problem = {"range": doc.range(0, 6), "message": f"{doc.text} is unknown", "severity": 1, "source": "lint"}
        await self._select_all(doc, problem)
        if self._random.random() < 0.3:
            await doc.save()
        return name

    async def answer(self):
        _, doc = self._pick()
        lenses = (await self.editor.request("textDocument/codeLens", {"textDocument": doc.id})).get("result")
        if not lenses:
            return None
        command = self._random.choice(lenses)["command"]
        id, choice, index = command["arguments"][:3]
        review = await self._stage.terminal.call("reviews/show", id=id)
        self._stage.deciding(review, [hunk for hunk in review["hunks"] if hunk["index"] == index], choice)
        await self.editor.request("workspace/executeCommand", {key: command[key] for key in ("command", "arguments")})
        return f"{choice} hunk {index} of {review['kind']} {id}"

    async def restart_server(self):
        await self._stage.calm()  # A shim that cannot reach the daemon refuses `initialize`.
        await self.editor.close()
        with contextlib.suppress(ProcessLookupError):
            self.editor.process.kill()
        await self.editor.process.communicate()
        await self.start()
        return ""
