"""Gives the model CLAUDE.md and the other instruction files. Each file, with its imports, is one topic."""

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

_TOPIC_PREFIX = "instructions:"
# The part of the window that instructions may fill. They are sent again after each compaction, so with a larger
# share a compaction might free no room.
_WINDOW_SHARE = 0.25
_MAX_VISITED = 500
_INIT_PROMPT = """\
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
    """Keeps the model told of the instructions that apply to the files it has worked on, and offers `/init`."""

    def __init__(self, context: AgentContext) -> None:
        super().__init__(context)
        self.visited: list[Path] = []  # The files that the agent has worked on. Instructions for them then apply.
        self._found: list[Instruction] | None = None  # None when they are to be read again.
        self._given: list[str] | None = None  # Every topic of this conversation, even from before a summary.

    def commands(self) -> Mapping[str, Command]:
        return {"init": Command("write a CLAUDE.md for this project", self._init)}

    def visit(self, files: Iterable[Path]) -> None:
        """Record that the agent has worked on these files."""
        main_files = [in_main_tree(self.context, file) for file in files]
        new = [file for file in main_files if file not in self.visited]
        if new:
            self.visited = [*self.visited, *new][-_MAX_VISITED:]
            self._found = None

    async def begin_turn(self) -> None:
        self._found = None
        if not self.context.log.history.told:  # A mistyped mode or switch would otherwise fail in silence.
            await look(self.context, lambda book: (None, keys.faults(book)))

    async def after_call(self, prepared: ToolCall, result: Result) -> Result:
        # A search's results name files too, but the agent has not worked on those.
        path = prepared.call.path
        if path and result.paths and real_path(path) in result.paths:
            self.visit(dict.fromkeys([real_path(path), real_path(path.parent) / path.name]))
        return result

    def on_event(self, event: Event) -> None:
        if event["type"] == "rewind" and event["conversation"]:
            self.visited = []
            self._given = None
        elif event["type"] == "message" and event["role"] == "user" and self._given is not None:
            self._given += [topic for topic in event["told"] if topic not in self._given]

    async def topics(self) -> Mapping[str, Reminder]:
        told = [topic for topic in self.context.log.history.told if topic.startswith(_TOPIC_PREFIX)]
        if self._found is None:
            given = self._recall_given()
            self._found = await look(self.context, lambda book: instructions(book, self.visited, given))
        if self._found is None:
            return {}
        topics = dict.fromkeys(told, Reminder(""))  # A topic stays empty if its instructions no longer apply.
        room = int(_WINDOW_SHARE * self.context.log.history.conversation.window * CHARACTERS_PER_TOKEN)
        # A deny rule may have been added since the files were read.
        readable = offered(self.context, _files_of(self._found), "instructions")
        for instruction in self._found:
            if instruction.file in readable:
                texts = {file: text for file, text in instruction.texts if file in readable}
                reminder = self._reminder(instruction, texts, max(room, 0))
                topics[f"{_TOPIC_PREFIX}{instruction.file}"] = reminder
                room -= len(reminder.text)
        return topics

    def account(self) -> Sequence[str]:
        lines = []
        for instruction in self._found or ():
            for file, text in instruction.texts:
                name = self.context.tool_context.view.files.name(file)
                scope = instruction.scope if file == instruction.file else "imported"
                lines.append(f"Instructions: {name}, {len(text):,} characters ({scope})")
        return lines

    def _recall_given(self) -> list[Path]:
        """The instruction files that the model has been given in this conversation."""
        if self._given is None:
            log = self.context.log
            topics = list(log.history.told)
            if not topics:  # A summary may have just cleared them from the history.
                for event in effective(log.everything()):
                    if event["type"] == "message" and event["role"] == "user":
                        topics += event["told"]
            self._given = list(dict.fromkeys(topics))
        return [Path(topic.removeprefix(_TOPIC_PREFIX)) for topic in self._given if topic.startswith(_TOPIC_PREFIX)]

    def _reminder(self, instruction: Instruction, texts: Mapping[Path, str], room: int) -> Reminder:
        """The texts of one instruction file and its imports, cut to about `room` characters."""
        sections = []
        for file, text in texts.items():
            if len(text) > room:
                name = self.context.tool_context.view.files.name(file)
                self.context.warn_user(
                    f"{name} was cut short: instructions may fill {_WINDOW_SHARE:.0%} of the window.", once=True
                )
                text = f"{text[:room]}\n[Cut short to save room. Read the file for the rest.]"
            room = max(room - len(text), 0)
            scope = instruction.scope if file == instruction.file else f"imported by way of {instruction.file.name}"
            sections.append(f"Instructions from {file} ({scope}):\n{text}")
        return Reminder("\n\n".join(sections), tuple(texts))

    async def _init(self, arguments: str) -> str:
        root = self.context.tool_context.view.root
        file = root / "CLAUDE.md"
        if not file.is_file() and (root / ".claude/CLAUDE.md").is_file():
            file = root / ".claude/CLAUDE.md"
        return f"{_INIT_PROMPT.format(file=file)}\n\n{arguments}".strip()


def _files_of(found: Iterable[Instruction]) -> list[Path]:
    """The instruction files and those that they import, each once."""
    files = []
    for instruction in found:
        files.append(instruction.file)
        files += [file for file, _ in instruction.texts]
    return list(dict.fromkeys(files))
