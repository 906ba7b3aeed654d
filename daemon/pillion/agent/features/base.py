"""How a feature plugs into the agent: it is a `Feature`, and works from an `AgentContext`."""

from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any, ClassVar, Final, TypeVar

from pillion.agent.agent_history import AgentLog
from pillion.agent.checkpoints import Checkpoints
from pillion.agent.model.client import ModelClient
from pillion.agent.model.reply import Reply, Request
from pillion.agent.prompts import SYSTEM
from pillion.agent.toolbox import Toolbox
from pillion.agent.tools.base import I, Input, Result, Tool, ToolContext
from pillion.agent.tools.read import Reader
from pillion.agent.turn import Turn
from pillion.config.agents import AgentType
from pillion.errors import PillionError
from pillion.policy.calls import Call, Ruling
from pillion.protocol.events import Event
from pillion.sessions.options import Options
from pillion.sessions.sources import all_names

P = TypeVar("P", bound="Feature")

# Runs a tool for a feature, through permissions and hooks. Its result goes neither to the log nor to the model.
CallTool = Callable[[str | Tool[Any], Mapping[str, object]], Awaitable[Result]]


class Denied(PillionError):
    """A call was refused, which is not the same as having failed."""


@dataclass(frozen=True, slots=True)
class Reminder:
    """The text of a reminder. Whoever makes one has had its files passed by the gate."""

    text: str
    paths: tuple[Path, ...] = ()


@dataclass(frozen=True, slots=True)
class ToolCall:
    id: str
    tool: Tool[Any]
    arguments: Input
    advice: Ruling | None = None  # A hook's. It can add a question or spare one, but lifts no deny or ask rule.

    @property
    def raw(self) -> dict[str, Any]:
        return self.arguments.model_dump(mode="json", exclude_unset=True, by_alias=True)

    @property
    def call(self) -> Call:
        return self.tool.call(self.arguments)

    @property
    def subject(self) -> str:
        return self.tool.subject(self.arguments)

    def given(self, raw: object) -> "ToolCall":
        """With other arguments, which are validated."""
        return replace(self, arguments=self.tool.parse(raw))


@dataclass(frozen=True, slots=True)
class Command:
    """A prompt that begins with `/name`. `run` takes the rest, and gives the model's prompt, or None for none."""

    description: str
    run: Callable[[str], Awaitable[str | None]]
    hint: str = ""
    is_skill: bool = False


class AgentContext:
    """What the loop, the pipeline and the features of one session share. It changes only through its methods.

    A subagent's context has its lead's as `parent`, and has an `agent_type`.
    """

    def __init__(
        self,
        place: ToolContext,
        log: AgentLog,
        client: ModelClient,
        turn: Turn,
        persistent_options: Options,
        *,
        call: CallTool,
        create_features: Callable[["AgentContext"], Sequence["Feature"]],
        parent: "AgentContext | None" = None,
        agent_type: AgentType | None = None,
    ) -> None:
        self.place: Final = place
        self.log: Final = log
        self.client: Final = client
        self.call: Final = call
        self.parent: Final = parent
        self.agent_type: Final = agent_type
        self.reader: Final = Reader(place)
        # A subagent's edits are undone by rewinding its lead.
        self.checkpoints: Final[Checkpoints] = parent.checkpoints if parent else Checkpoints(log, place.view.files)
        self.system: Final = _system_prompt(persistent_options)
        self._turn = turn
        self._reminders: list[Reminder] = []
        self._names_when_read: dict[Path, list[Path]] = {}  # Of instructions, skills and the like, which are cached.
        self._warned_once: set[str] = set()
        self.features: Final = create_features(self)
        self.toolbox: Final[Toolbox] = Toolbox(
            place,
            log,
            self.reader,
            self.checkpoints,
            self.features,
            only=persistent_options.tools,
            parent=parent.toolbox if parent else None,
        )

    @property
    def turn(self) -> Turn:
        return self._turn

    @property
    def model(self) -> str:
        return self._turn.model or self.log.history.model

    @property
    def pending_reminders(self) -> Sequence[Reminder]:
        """What `remind_model` has been given since the last message."""
        return self._reminders

    def begin_turn(self, turn: Turn) -> None:
        self._turn = turn

    def feature(self, kind: type[P]) -> P:
        return next(feature for feature in self.features if isinstance(feature, kind))

    def has_tool(self, name: str) -> bool:
        return name in self.toolbox.all() and not self.place.permissions.removed([name])

    def move(self, cwd: Path, worktree: str | None) -> None:
        self.log.append({"type": "place", "cwd": str(cwd), "worktree": worktree})
        self.place.cwd = cwd

    def remember_names(self, names: Mapping[Path, list[Path]]) -> None:
        """Record the names that some files had when their text was read into a cache."""
        self._names_when_read.update(names)

    def names_of(self, paths: Sequence[Path]) -> tuple[Path, ...]:
        """Every name of these files. Text that is cached goes by the names that its file had when it was read."""
        return tuple(name for path in paths for name in self._names_when_read.get(path) or all_names([path]))

    def remind_model(self, text: str, paths: Sequence[Path] = ()) -> None:
        """Tell the model, with the next message."""
        self._reminders.append(Reminder(text, tuple(paths)))

    def clear_reminders(self) -> None:
        self._reminders = []

    def warn_user(self, text: str, *, once: bool = False, paths: Sequence[Path] = ()) -> None:
        """Warn the user. `paths` are the files that the text may quote."""
        if text not in self._warned_once:
            if once:
                self._warned_once.add(text)
            self.log.append({"type": "notice", "text": text, "paths": list(map(str, paths))})

    def emit_output(self, text: str, paths: Sequence[Path] = ()) -> None:
        """Give the user a command's output, as plain lines. `paths` are the files that it quotes."""
        self.log.append({"type": "output", "text": text, "paths": list(map(str, self.names_of(paths)))})

    async def consult(self, request: Request, purpose: str) -> Reply:
        """A request outside the conversation. Its cost counts towards the turn's."""
        reply = await self.client.reply(request, self._turn.environment, lambda _: None)
        self.log.append(
            {
                "type": "usage",
                "purpose": purpose,
                "model": reply.model,
                "usage": asdict(reply.usage),
                "cost_usd": reply.cost_usd,
            }
        )
        return reply


def _system_prompt(options: Options) -> str:
    if options.append_system_prompt:
        return f"{SYSTEM}\n\n{options.append_system_prompt}"
    return SYSTEM


class FeatureTool(Tool[I]):
    """A tool that needs more of its session than a place to work."""

    def __init__(self, context: AgentContext) -> None:
        super().__init__(context.place)
        self._context = context


class Feature:
    """Each loaded session has its own instance, made at once, so making one must cost next to nothing."""

    names: ClassVar[Sequence[str]] = ()  # Tools that it has only at times, and that `--tools` may name all the same.

    def __init__(self, context: AgentContext) -> None:
        self.context = context

    def open(self, source: str) -> None:
        """The session has a client, and so an environment. `source` is `startup`, `resume` or `fork`."""

    async def prepare(self) -> None:
        """A client is about to be told the tools and commands. This must be quick, and must not fail."""

    def tools(self) -> Sequence[Tool[Any]]:
        """It is asked often, and the answer may change."""
        return ()

    def commands(self) -> Mapping[str, Command]:
        return {}

    def live(self) -> Mapping[str, object]:
        """More for clients' `live`."""
        return {}

    def account(self) -> Sequence[str]:
        """Lines for `/context`."""
        return ()

    def report(self) -> Sequence[str]:
        """What a subagent's lead is told when its turn ends, besides its last words."""
        return ()

    async def begin_turn(self) -> None:
        pass

    async def on_prompt(self, text: str) -> None:
        """The user's own words, before any command in them runs. Raise PillionError to turn them away."""

    async def topics(self) -> Mapping[str, Reminder]:
        """Asked before each request. A topic is said when it is new or has changed, and again after a compaction."""
        return {}

    async def await_tool(self, name: str) -> None:
        """There is no such tool yet. Return once it cannot be on its way from this feature."""

    def intercepts(self, prepared: ToolCall) -> bool:
        """Whether `before_call` wants it. Such a call does not start while the reply streams."""
        return False

    async def before_call(self, prepared: ToolCall) -> ToolCall:
        """Permission is judged on what this returns. Raise Denied to stop the call."""
        return prepared

    async def decide(self, prepared: ToolCall, ruling: Ruling) -> Ruling:
        """The user would be asked. Allowing is ignored if the ruling is firm."""
        return ruling

    async def after_call(self, prepared: ToolCall, result: Result) -> Result:
        """The tool ran, and may have failed."""
        return result

    async def after_batch(self, done: Sequence[tuple[ToolCall, Result]]) -> None:
        """All the calls of one reply are over."""

    async def before_stop(self, text: str) -> str | None:
        """The model is done, and said `text`. Return what to tell it, to keep it going."""
        return None

    async def before_compaction(self, trigger: str) -> None:
        """`trigger` is `manual` or `auto`. Raise PillionError to prevent it."""

    async def after_compaction(self) -> None:
        pass

    def on_event(self, event: Event) -> None:
        """It has just been stored. This must neither block nor store another."""

    def close(self) -> None:
        """The session is being put away."""
