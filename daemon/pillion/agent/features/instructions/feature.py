"""CLAUDE.md and its kin, as reminders."""

from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

from pillion.agent.conversation import CHARACTERS_PER_TOKEN
from pillion.agent.features.base import AgentContext, Command, Feature, Reminder, ToolCall
from pillion.agent.features.config_files import in_main_tree, look, offered
from pillion.agent.tools.base import Result
from pillion.config import keys
from pillion.config.instructions import Instruction, instructions
from pillion.policy.paths.identity import real_path
from pillion.protocol.events import Event
from pillion.protocol.rewind import effective

_TOPIC = "instructions:"
_SHARE = 0.25  # Of the window. They return after each compaction, so more could leave it no room to make.
_MAX_VISITED = 500
_INIT = """\
Write {file}, the instructions that an agent is given whenever it starts work in this project. If that file exists, \
improve it, and keep what is still true.

First look at the README, the build and test configuration, CI, any AGENTS.md or rules for other tools, and enough \
code to see how it fits together. Then put down what a newcomer could not guess:
- the commands to build, lint and test, and to run a single test;
- the design that takes several files to see;
- conventions and traps that are peculiar to this project.

Leave out general advice, lists of files, and whatever you did not see for yourself. Import an AGENTS.md with the \
line @AGENTS.md, since it is not read otherwise. Stay under 100 lines: every request pays for them."""


class Instructions(Feature):
    def __init__(self, context: AgentContext) -> None:
        super().__init__(context)
        self.visited: list[Path] = []  # The files that the agent has worked on, which wake the instructions for them.
        self._found: list[Instruction] | None = None  # None when they are to be read again.
        self._given: list[str] | None = None  # The topics of this conversation, from before its summaries too.

    def commands(self) -> Mapping[str, Command]:
        return {"init": Command("write a CLAUDE.md for this project", self._init)}

    def visit(self, files: Iterable[Path]) -> None:
        if new := [file for one in files if (file := in_main_tree(self.context, one)) not in self.visited]:
            self.visited, self._found = [*self.visited, *new][-_MAX_VISITED:], None

    async def begin_turn(self) -> None:
        self._found = None
        if not self.context.log.history.told:  # A mistyped mode or switch would otherwise fail in silence.
            await look(self.context, lambda book: (None, keys.faults(book)))

    async def after_call(self, prepared: ToolCall, result: Result) -> Result:
        # A search's results name files too, but it has not worked on them.
        if (path := prepared.call.path) and result.paths and real_path(path) in result.paths:
            self.visit(dict.fromkeys([real_path(path), real_path(path.parent) / path.name]))
        return result

    def on_event(self, event: Event) -> None:
        if event["type"] == "rewind" and event["conversation"]:
            self.visited, self._given = [], None
        elif event["type"] == "message" and self._given is not None:
            self._given += [topic for topic in event.get("told", ()) if topic not in self._given]

    async def topics(self) -> Mapping[str, Reminder]:
        told = [topic for topic in self.context.log.history.told if topic.startswith(_TOPIC)]
        if self._found is None:
            given = self._recall_given()
            self._found = await look(self.context, lambda book: instructions(book, self.visited, given))
        if self._found is None:
            return {}
        now = dict.fromkeys(told, Reminder(""))
        room = int(_SHARE * self.context.log.history.conversation.window * CHARACTERS_PER_TOKEN)
        files = dict.fromkeys(file for one in self._found for file in (one.file, *dict(one.texts)))
        readable = offered(self.context, files, "instructions")  # A rule may have come since.
        for one in (one for one in self._found if one.file in readable):
            texts = {file: text for file, text in one.texts if file in readable}
            now[f"{_TOPIC}{one.file}"] = said = self._said(one, texts, max(room, 0))
            room -= len(said.text)
        return now

    def account(self) -> Sequence[str]:
        name = self.context.place.view.files.name
        return [
            f"Instructions: {name(file)}, {len(text):,} characters ({one.scope if file == one.file else 'imported'})"
            for one in self._found or ()
            for file, text in one.texts
        ]

    def _recall_given(self) -> list[Path]:
        if self._given is None:
            log = self.context.log
            events = () if log.history.told else effective(log.everything())  # A summary may have just cleared them.
            self._given = list(dict.fromkeys([*log.history.told, *(t for one in events for t in one.get("told", ()))]))
        return [Path(topic.removeprefix(_TOPIC)) for topic in self._given if topic.startswith(_TOPIC)]

    def _said(self, one: Instruction, texts: Mapping[Path, str], room: int) -> Reminder:
        sections = []
        for file, text in texts.items():
            if len(text) > room:
                name = self.context.place.view.files.name(file)
                self.context.warn_user(
                    f"{name} was cut short: instructions may fill {_SHARE:.0%} of the window.", once=True
                )
                text = f"{text[:room]}\n[Cut short to save room. Read the file for the rest.]"
            room = max(room - len(text), 0)
            whose = one.scope if file == one.file else f"imported by way of {one.file.name}"
            sections.append(f"Instructions from {file} ({whose}):\n{text}")
        return Reminder("\n\n".join(sections), tuple(texts))

    async def _init(self, wishes: str) -> str:
        root = self.context.place.view.root
        file = next(filter(Path.is_file, (root / "CLAUDE.md", root / ".claude/CLAUDE.md")), root / "CLAUDE.md")
        return f"{_INIT.format(file=file)}\n\n{wishes}".strip()
