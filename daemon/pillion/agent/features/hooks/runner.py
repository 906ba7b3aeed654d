"""One session's hooks: which there are now, and running those of an event side by side."""

import asyncio
import json
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from pillion.agent.features.base import AgentContext, ToolCall
from pillion.agent.features.hooks import handlers
from pillion.agent.features.hooks.calls import is_for
from pillion.agent.features.hooks.files import Files
from pillion.agent.features.hooks.verdict import Verdict
from pillion.config.hooks import Hook, frontmatter_hooks, hooks
from pillion.config.item import Item, LoadStatus
from pillion.config.loader import Loader
from pillion.policy.settings.effective import EffectiveSettings
from pillion.process import inherited
from pillion.text.display import count


class Runner:
    """Finds and runs one session's hooks. It looks them up for each event, so a change applies at once."""

    def __init__(self, context: AgentContext) -> None:
        self._context = context
        self.files = Files(context.log)
        self.adopted: dict[str, Mapping[str, object]] = {}  # The `hooks` value in each file's frontmatter.
        self.running: list[Hook] = []  # The hooks that the session is waiting for.
        self.is_closed = False
        self._known: list[Hook] | None = None
        self._spent: set[Hook] = set()  # The hooks with `once` that have run.

    def current(self) -> list[Hook]:
        """The hooks that apply now. While a settings file cannot be read, they stay as they were."""
        book = self._context.tool_context.permissions.readable_book()
        if not book:
            return self._known or []
        earlier = self._known
        found, items = self.read(book)
        self._known = found
        if self._context.log.history.is_busy and not self.is_closed and not self._context.parent:
            new = [] if earlier is None else [hook for hook in found if hook not in earlier]
            self._warn(items, new)
        return found

    def read(self, book: EffectiveSettings) -> tuple[list[Hook], list[Item]]:
        """The hooks in the settings and in adopted frontmatter, and items that say how each was loaded."""
        from_settings, settings_items = hooks(book)
        # `once` counts only in frontmatter.
        found = [replace(hook, is_once=False) if hook.is_once else hook for hook in from_settings]
        items = list(settings_items)
        agent_type = self._context.agent_type
        for origin, value in self.adopted.items():
            is_trusted = _is_still_trusted(book, Path(origin))
            from_file, file_items = frontmatter_hooks(book, value, origin, is_trusted=is_trusted)
            if agent_type and origin == str(agent_type.file):
                from_file = [
                    replace(hook, event="SubagentStop") if hook.event == "Stop" else hook for hook in from_file
                ]
            found += from_file
            items += file_items
        return found, items

    def matching(self, event: str, name: str | None = None, call: ToolCall | None = None) -> list[Hook]:
        """The hooks to run for an event, each once. Matchers count only with a `name`, and conditions with a `call`."""
        found = [hook for hook in self.current() if hook.event == event and hook not in self._spent]
        if name is not None:
            found = [hook for hook in found if hook.matches(name)]
        if call:
            found = [hook for hook in found if is_for(hook, call)]
        return list(dict.fromkeys(found))

    async def run(self, found: Sequence[Hook], **fields: object) -> Verdict:
        """Run hooks of one event, and pass on their text for the user and the model. The caller acts on the rest."""
        if not found:
            return Verdict()
        event = self._encode_event(found[0].event, fields)
        environment = self.environment(found[0].event)
        self._spent.update(hook for hook in found if hook.is_once)
        for hook in found:
            if hook.is_async:
                handlers.outliving.start(self._run_in_background(hook, event, environment))
        return await self._run_together([hook for hook in found if not hook.is_async], event, environment)

    def environment(self, event: str) -> dict[str, str]:
        environment = dict(inherited(self._context.tool_context.environment))
        if event == "SessionStart":
            environment["CLAUDE_ENV_FILE"] = str(self.files.exports)
        return environment

    async def _run_together(self, found: Sequence[Hook], event: bytes, environment: Mapping[str, str]) -> Verdict:
        shown = [hook for hook in found if not hook.is_async]
        self.running += shown
        self._context.log.notify()
        try:
            outcomes = await asyncio.gather(*(handlers.run(hook, event, environment) for hook in found))
        finally:
            for hook in shown:
                self.running.remove(hook)
            self._context.log.notify()
        verdict = Verdict()
        for hook, outcome in zip(found, outcomes, strict=True):
            verdict.add(hook, outcome)
        if not self.is_closed:
            for text in verdict.notices:
                self._context.warn_user(text)
            for text in verdict.context:
                self._context.remind_model(f"From the user's {found[0].event} hook:\n{text}")
        return verdict

    async def _run_in_background(self, hook: Hook, event: bytes, environment: Mapping[str, str]) -> None:
        verdict = await self._run_together([hook], event, environment)
        if verdict.block:
            text = f"The user's {hook.event} hook ran in the background, and objects:\n{verdict.block}"
            self._context.remind_model(text)

    def _encode_event(self, event: str, fields: Mapping[str, object]) -> bytes:
        """The line of JSON that the hooks of an event get as their input."""
        context = self._context
        lead = context
        while lead.parent:
            lead = lead.parent
        common = {
            "session_id": lead.log.id,
            "transcript_path": str(self.files.transcript()),
            "cwd": str(context.tool_context.cwd),
            "permission_mode": context.log.history.mode,
            "hook_event_name": event,
        }
        if context.agent_type:
            common["agent_id"] = context.log.id
            common["agent_type"] = context.agent_type.name
        text = json.dumps({**common, **fields}, ensure_ascii=False, separators=(",", ":"))
        return f"{text}\n".encode(errors="replace")

    def _warn(self, items: Sequence[Item], new: Sequence[Hook]) -> None:
        for hook in new:  # The user may not know of it, since one of the agent's commands could have written it.
            self._context.warn_user(f"There is a new {hook.event} hook: {hook.runs}", once=True)
        if any(hook.is_kept_out for hook in self._known or ()):
            self._context.warn_user("Until `pillion trust`, your own hooks start outside this project.", once=True)
        for item in items:
            if item.standing is LoadStatus.SKIPPED:
                self._context.warn_user(item.sentence(self._context.tool_context.view.root), once=True)
        if waiting := sum(item.standing is LoadStatus.UNTRUSTED for item in items):
            self._context.warn_user(
                f"{count(waiting, 'hook')} of this project will not run before `pillion trust`.", once=True
            )


def _is_still_trusted(book: EffectiveSettings, file: Path) -> bool:
    sources = [source for source in Loader(book).projects() if file.is_relative_to(source.folder)]
    if not all(source.is_trusted for source in sources):
        return False
    return book.is_trusted or not file.is_relative_to(book.root)
