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
    def __init__(self, context: AgentContext) -> None:
        self._context = context
        self.files = Files(context.log)
        self.adopted: dict[str, Mapping[str, object]] = {}  # From frontmatter, by file.
        self.running: list[Hook] = []
        self.is_closed = False
        self._known: list[Hook] | None = None
        self._spent: set[Hook] = set()

    def current(self) -> list[Hook]:
        """While a settings file cannot be read, the hooks stay as they were."""
        if book := self._context.place.permissions.readable_book():
            earlier, (self._known, items) = self._known, self.read(book)
            if self._context.log.history.is_busy and not (self.is_closed or self._context.parent):
                self._warn(items, [] if earlier is None else [one for one in self._known if one not in earlier])
        return self._known or []

    def read(self, book: EffectiveSettings) -> tuple[list[Hook], list[Item]]:
        found, items = hooks(book)
        found = [replace(hook, is_once=False) if hook.is_once else hook for hook in found]
        for origin, value in self.adopted.items():
            more, remarks = frontmatter_hooks(book, value, origin, is_trusted=_is_still_trusted(book, Path(origin)))
            if self._context.agent_type and origin == str(self._context.agent_type.file):
                more = [replace(hook, event="SubagentStop") if hook.event == "Stop" else hook for hook in more]
            found, items = found + more, items + remarks
        return found, items

    def matching(self, event: str, name: str | None = None, call: ToolCall | None = None) -> list[Hook]:
        """With no `name`, matchers do not count."""
        found = [one for one in self.current() if one.event == event and (name is None or one.matches(name))]
        return list(dict.fromkeys(one for one in found if one not in self._spent and (not call or is_for(one, call))))

    async def run(self, found: Sequence[Hook], **fields: object) -> Verdict:
        """Hooks of one event. The user and the model are told what they say, and the rest is left to the caller."""
        if not found:
            return Verdict()
        event, environment = self._describe(found[0].event, fields), self.environment(found[0].event)
        self._spent.update(hook for hook in found if hook.is_once)
        for hook in found:
            if hook.is_async:
                handlers.outliving.start(self._in_background(hook, event, environment))
        return await self._together([hook for hook in found if not hook.is_async], event, environment)

    def environment(self, event: str) -> dict[str, str]:
        exports = {"CLAUDE_ENV_FILE": str(self.files.exports)} if event == "SessionStart" else {}
        return inherited(self._context.place.environment) | exports

    async def _together(self, found: Sequence[Hook], event: bytes, environment: Mapping[str, str]) -> Verdict:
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

    async def _in_background(self, hook: Hook, event: bytes, environment: Mapping[str, str]) -> None:
        if objection := (await self._together([hook], event, environment)).block:
            self._context.remind_model(f"The user's {hook.event} hook ran in the background, and objects:\n{objection}")

    def _describe(self, event: str, fields: Mapping[str, object]) -> bytes:
        context = top = self._context
        while top.parent:
            top = top.parent
        common = {
            "session_id": top.log.id,
            "transcript_path": str(self.files.transcript()),
            "cwd": str(context.place.cwd),
            "permission_mode": context.log.history.mode,
            "hook_event_name": event,
        }
        agent = {"agent_id": context.log.id, "agent_type": context.agent_type.name} if context.agent_type else {}
        text = json.dumps({**common, **agent, **fields}, ensure_ascii=False, separators=(",", ":"))
        return f"{text}\n".encode(errors="replace")

    def _warn(self, items: Sequence[Item], new: Sequence[Hook]) -> None:
        for hook in new:  # A command may have written it.
            self._context.warn_user(f"There is a new {hook.event} hook: {hook.runs}", once=True)
        if any(hook.is_kept_out for hook in self._known or ()):
            self._context.warn_user("Until `pillion trust`, your own hooks start outside this project.", once=True)
        for item in items:
            if item.standing is LoadStatus.SKIPPED:
                self._context.warn_user(item.sentence(self._context.place.view.root), once=True)
        if waiting := sum(item.standing is LoadStatus.UNTRUSTED for item in items):
            self._context.warn_user(
                f"{count(waiting, 'hook')} of this project will not run before `pillion trust`.", once=True
            )


def _is_still_trusted(book: EffectiveSettings, file: Path) -> bool:
    sources = [source for source in Loader(book).projects() if file.is_relative_to(source.folder)]
    return all(one.is_trusted for one in sources) and (book.is_trusted or not file.is_relative_to(book.root))
