"""What the agent keeps in MEMORY.md between sessions."""

from collections.abc import Mapping, Sequence

from pillion.agent.features.base import AgentContext, Command, Feature, Reminder, ToolCall
from pillion.agent.features.config_files import look, offered
from pillion.agent.features.instructions.feature import Instructions
from pillion.agent.tools.base import Result
from pillion.config.memory import LIMIT, Notes, notes
from pillion.errors import PillionError
from pillion.policy.calls import Decision, Effect, Ruling
from pillion.policy.paths.identity import real_path
from pillion.text.display import count

_BRIEFING = (
    "Your memory of this project is {file}. Save there what later sessions will need and the code does not say, such "
    "as the user's corrections, and never a secret. Only {limit} are loaded, so put detail in .md files beside it."
)
_OFF = "Memory is off, or its file cannot be read. `autoMemoryEnabled` in settings turns it on and off."


class Memory(Feature):
    """Gives the model its notes on this project, lets it edit them, and offers `/memory`. Subagents have none."""

    def __init__(self, context: AgentContext) -> None:
        super().__init__(context)
        self._notes: Notes | None = None

    def commands(self) -> Mapping[str, Command]:
        return {"memory": Command("show instructions and memory, or change memory", self._on_command, "[what to do]")}

    async def begin_turn(self) -> None:
        self._notes = await self._read()
        if found := self._notes:
            self.context.tool_context.permissions.grant_reading(found.file.parent, real_path(found.file.parent))
            if found.cut:
                self.context.warn_user(f"{found.file}: {found.cut}. `/memory tidy it` has it shortened.", once=True)

    async def after_compaction(self) -> None:
        self._notes = await self._read()

    async def topics(self) -> Mapping[str, Reminder]:
        found = self._notes
        if not found or not offered(self.context, [found.file], "memory"):
            return {"memory": Reminder("")}
        briefing = _BRIEFING.format(file=found.file, limit=LIMIT)
        if not found.text:
            return {"memory": Reminder(f"{briefing} It is empty." if self.context.has_tool("Write") else "")}
        text = f"{briefing} Your notes, which may be out of date:\n{found.text}"
        if found.cut:
            text += f"\n[That is not all: {found.cut}. Shorten it.]"
        return {"memory": Reminder(text, (found.file,))}

    async def decide(self, prepared: ToolCall, ruling: Ruling) -> Ruling:
        if self._edits_memory(prepared):
            return Ruling(Decision.ALLOW, "it is the agent's memory")
        return ruling

    async def after_call(self, prepared: ToolCall, result: Result) -> Result:
        if not result.is_error and self._edits_memory(prepared):
            edited = await self._read()
            if edited and edited.cut:
                self.context.remind_model(f"{edited.file} is too long: {edited.cut}. Shorten it.")
        return result

    def account(self) -> Sequence[str]:
        found = self._notes
        if not found:
            return []
        size = count(found.text.count("\n") + 1, "line") if found.text else "empty"
        return [f"Memory: {found.file} ({found.cut or size})"]

    async def _read(self) -> Notes | None:
        is_off = self.context.tool_context.environment.get("CLAUDE_CODE_DISABLE_AUTO_MEMORY", "").lower() in (
            "1",
            "true",
        )
        if is_off or self.context.parent:
            return None
        return await look(self.context, notes)

    def _edits_memory(self, prepared: ToolCall) -> bool:
        """Whether a call edits a Markdown file directly in the memory folder. A link out of it does not count."""
        call = prepared.call
        if not self._notes or call.effect is not Effect.EDITS or not call.path:
            return False
        real = real_path(call.path)
        return real.suffix == ".md" and real.parent == real_path(self._notes.file.parent)

    async def _on_command(self, request: str) -> str | None:
        if request and not self._notes:
            raise PillionError(_OFF)
        if request:
            return f"Bring your memory of this project into line with this: {request}"
        instructions = self.context.feature(Instructions)
        await instructions.topics()  # This reads the files, which `account` then lists.
        lines = list(instructions.account() or ["There are no instructions. /init writes a CLAUDE.md."])
        lines += self.account() or [_OFF]
        paths = []
        if self._notes:
            lines += ["", self._notes.text]
            paths.append(self._notes.file)
        self.context.emit_output("\n".join(lines).strip(), paths)
        return None
