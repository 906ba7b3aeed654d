"""Editors, agents and devices at work on a few short files, while the daemon is killed under them.

The seed fixes the dice. The processes are real, so their timing differs from run to run, and every check holds
whatever the timing.
"""

import asyncio
import contextlib
import random
import re
from collections import deque
from pathlib import Path

from tests.kit.client import Refused
from tests.kit.waiting import until
from tests.stress.faults.agents import Outsider, Unasked
from tests.stress.faults.ledger import CANARY, Ledger, Violation, words
from tests.stress.faults.lines import Phone, Terminal
from tests.stress.faults.sitters import Sitter, obey
from tests.stress.faults.typist import Typist

SABOTAGES = ("merge", "gate", "consent", "store")
_AUDIT_EVERY = 50
_LONGEST_FUSE = 0.06
_PAUSE_WHILE_DOWN = 0.15
_ANSWERS_CHECKED = 100  # The latest. Each is then looked for at several audits, and so after a kill.


def sabotage(world, what):
    (world.home / "sabotage").write_text(what)
    world.env["PYTHONPATH"] = str(Path(__file__).with_name("sabotage"))


class Simulation:
    files = ("a.txt", "b.txt", "c.txt")
    secrets = ("pay.txt", ".env")
    secret_spellings = ("pay.txt", ".env", "sub/../pay.txt", "alias")

    def __init__(self, project, model, seed):
        self.project, self._model = project, model
        self.random = random.Random(seed)
        self._fate = random.Random(f"kills {seed}")
        self.ledger = Ledger()
        self.trace = deque(maxlen=3000)
        self.terminal = Terminal(project)
        self.sessions, self.turns = [], 0
        self.decided_on = {}  # By agent: its file's text when its proposal was last answered.
        self._overwriting = set()  # Conflicts that were accepted, and may since have taken more lines than they showed.
        self._outage, self._is_down = None, False
        self._typists = [Typist(self, "left", self.files), Typist(self, "right", self.files[:2])]
        self._outsiders = [Outsider(self, "claude"), Outsider(self, "gemini")]
        self._phone = Phone(project, self.ledger)
        self._sitters = [Sitter(self, Terminal(project), project.world.env | model.env), Sitter(self, self._phone)]
        self._unasked = Unasked(self)

    @property
    def is_calm(self):
        return not self._outage or self._outage.done()

    async def calm(self):
        if self._outage:
            await self._outage

    def note(self, text):
        self.trace.append(text)

    async def run(self, steps, kills, on_audit=lambda step: None):
        await self._set_up()
        actors = [*self._typists, *self._outsiders, *self._sitters, self._unasked]
        moves = {(actor, move): weight for actor in actors for move, weight in actor.moves.items()}
        doomed, done = set(self._fate.sample(range(1, steps), kills)), self.ledger.counts
        try:
            while (step := done["steps"]) < steps:
                if step in doomed:
                    doomed.remove(step)
                    await self.calm()
                    self._outage = asyncio.create_task(self._kill())
                [(actor, move)] = self.random.choices(list(moves), list(moves.values()))
                if await self._step(step, actor, move) and done["steps"] % _AUDIT_EVERY == 0:
                    await self._audit()
                    on_audit(done["steps"])
            await self._audit()
        finally:
            await self.calm()
            for line in (self.terminal, self._unasked.line):
                line.drop()
            for actor in (*self._outsiders, *self._sitters):
                await actor.drop()
        await self.project.do("stop")
        self.ledger.check_secrecy(self.project.world.stored_bytes(), "the store or the log")

    async def _set_up(self):
        project = self.project
        for name in self.files:
            project.write(name, "".join(f"{self.ledger.wrote(name, 'first')}\n" for _ in range(10)))
        for name in self.secrets:
            project.write(name, f"{CANARY}\n")
        project.write("sub/kept", "")
        (project.root / "alias").symlink_to("pay.txt")
        project.deny("Read(pay.txt)", "Read(./.env)")
        project.commit()
        self._model.always(obey)
        await project.do("up")
        await self._phone.pair()
        for typist in self._typists:
            await typist.start()

    async def _step(self, number, actor, move):
        """A move that had nothing to act on, or found no daemon, does not count as a step."""
        try:
            what = await move()
        except Refused as refusal:
            if re.search("unknown method|Field required|Input should", str(refusal)):  # The move itself is wrong.
                raise
            self.ledger.counts["refusals"] += 1
            what = f"is refused: {refusal}"
        except ConnectionError:
            self.ledger.counts["calls cut or turned away"] += 1
            what = None
        if what is not None:
            self.ledger.counts["steps"] += 1
            self.note(f"{number} {actor.name} {move.__name__} {what}")
        pause = self.random.choice([0, 0, 0.002, 0.02])  # People pause, so that races differ.
        if self._is_down:  # Otherwise most steps would be spent while there is no daemon.
            await asyncio.wait([self._outage], timeout=_PAUSE_WHILE_DOWN)
        await asyncio.sleep(pause)
        await self._glance()
        return what is not None

    async def _kill(self):
        await asyncio.sleep(self._fate.random() * _LONGEST_FUSE)
        self.note("kill -9")
        self._is_down = True
        await self.project.world.kill_daemon()
        self.ledger.counts["kills"] += 1
        await self.project.do("up")  # The shims race to start it too, but they back off after a few deaths.
        for typist in self._typists:
            await until(typist.is_served)
        self._is_down = False
        self.note("the daemon is back")

    def deciding(self, review, hunks, choice):
        self.note(f"{choice} {review['kind']} {review['id']}: {[(one.get('old'), one.get('new')) for one in hunks]}")
        changed = {(review["id"], hunk["index"]) for hunk in hunks}  # Until the last is answered, any can be.
        self.ledger.answers = [answer for answer in self.ledger.answers if answer[:2] not in changed]
        if review["name"] in self.files:
            self.ledger.deciding(review, hunks, choice)
            if review["kind"] == "proposed":
                self.decided_on[review["agent"].partition("-")[0]] = self.project.read(review["name"])
            if (review["kind"], choice) == ("conflict", "accept"):
                self._overwriting.add(review["id"])

    async def stored_words(self, name):
        """What would outlast every editor: the file, and its open reviews."""
        found = words(self.project.read(name))
        for listed in await self.terminal.call("reviews/list"):
            if listed["name"] == name and listed["kind"] != "proposed":
                hunks = (await self.terminal.call("reviews/show", id=listed["id"]))["hunks"]
                found.update(word for hunk in hunks if hunk["state"] == "open" for word in hunk["old"] + hunk["new"])
        return found | words(self.project.read(name))

    async def _forgive_overwrites(self):
        """Accepting a conflict takes whatever was typed in its lines meanwhile. The review keeps that."""
        await self.calm()
        self.terminal.drop()  # It may lead to a daemon that is dead.
        for id in self._overwriting:
            review = await self.terminal.call("reviews/show", id=id)
            self.ledger.release(word for hunk in review["hunks"] for word in hunk["old"] if word not in hunk["new"])
        self._overwriting.clear()

    async def _glance(self):
        """What must hold at every instant."""
        for name in self.files:
            self.ledger.check_consent(self.project.read(name), name)
        for typist in self._typists:
            for name, doc in typist.docs.items():
                self.ledger.check_consent(doc.text, f"{typist.name}'s buffer of {name}")
            if typist.missing:
                await self._forgive_overwrites()
            if typist.missing:
                raise Violation(f"typed text was lost from {typist.name}'s buffer: {typist.missing}")
        for outsider in self._outsiders:
            outsider.audit()

    async def await_words(self, name, wanted, *, in_buffers):
        """A line can be in the daemon's hands alone for a moment, on its way into a conflict."""
        await self._forgive_overwrites()

        async def lost():
            found = await self.stored_words(name)
            for typist in self._typists if in_buffers else ():
                found |= words(typist.docs[name].text) if name in typist.docs else set()
            return sorted((wanted & self.ledger.owed.keys()) - found)

        async def is_whole():
            return not await lost()

        with contextlib.suppress(AssertionError):
            return await until(is_whole)
        raise Violation(f"typed text was lost from {name}: {await lost()}")

    async def _audit(self):
        await self._forgive_overwrites()
        ledger, model = self.ledger, self._model
        for name in self.files:
            await self.await_words(name, {word for word, its in ledger.owed.items() if its == name}, in_buffers=True)
        ledger.answers = ledger.answers[-_ANSWERS_CHECKED:]
        for id, index, state in ledger.answers:
            if (await self.terminal.call("reviews/show", id=id))["hunks"][index - 1]["state"] != state:
                raise Violation(f"an acknowledged answer was lost: hunk {index} of review {id} was {state}")
        for id in self.sessions[-2:]:
            events = []
            while page := (await self.terminal.call("sessions/read", id=id, after=len(events)))["events"]:
                events += page
            ledger.check_log(id, events)
            ledger.counts["events stored"] = len(ledger.events)
        while model.bodies:
            ledger.check_secrecy(model.bodies.pop(), "a request to the model")
            ledger.counts["model requests searched"] += 1
        model.requests.clear()
        stored = await until(self.project.world.stored_bytes)
        ledger.check_secrecy(stored, "the store or the log")
        if failures := re.findall(r"ERROR .*(?:\n .*)*", (self.project.world.state / "daemon.log").read_text()):
            raise Violation(f"the daemon failed inside: {failures[0]}")
