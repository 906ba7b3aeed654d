"""What changes around the agent, appended as reminders when it has changed. All of it passes the gate."""

import asyncio
import contextlib
import datetime
import os
import platform
import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from pillion.agent.features.base import AgentContext, Reminder
from pillion.agent.features.config_files import digest, is_untold, unignored
from pillion.agent.features.instructions.feature import Instructions
from pillion.agent.model.reply import Block
from pillion.agent.prompts import MESSAGE_WITHHELD, reminder
from pillion.agent.tools.base import Result
from pillion.agent.tools.editor import describe_findings
from pillion.config.loader import is_private
from pillion.errors import PillionError
from pillion.policy.calls import Call, Decision, Effect, Mode
from pillion.policy.paths.sensitive import is_secret
from pillion.policy.settings.trust import may_run_git
from pillion.process import find_program, inherited
from pillion.sessions.sources import all_names, now_denied
from pillion.text.buffer import last_line
from pillion.workspace.editor_context import Mention

_MENTION = re.compile(r'(?<!\S)@(?:"([^"\n]+)"|([^\s#]+?))(?:#L(\d{1,8})(?:-L?(\d{1,8}))?)?(?=[.,;:!?)]*(?:\s|$))')
_MAX_SELECTION_LENGTH = 20_000
_MAX_LISTED = 30
_GIT_TIMEOUT = 1.0
_GIT_STATUS = (
    "--no-optional-locks", "-c", "core.fsmonitor=false", "status", "--porcelain", "-zb", "--no-renames",
    "--ignore-submodules=all",  # A nested repository has filters of its own.
)  # fmt: skip
_MODES = {
    Mode.PLAN: "Plan mode is on. Explore, change nothing, and put your plan to the user with ExitPlanMode.",
    Mode.DEFAULT: "The user reviews your edits before they are made.",
    Mode.ACCEPT_EDITS: "Your edits are made without review.",
    Mode.AUTO: "Your calls run without asking, unless a safety check refuses one.",
    Mode.DONT_ASK: "Only calls that the user has allowed beforehand will run.",
    Mode.BYPASS: "Your calls run without asking, so take care with whatever cannot be undone.",
}


class ReminderBuilder:
    """Collects the reminders that go with each message to the model."""

    def __init__(self, context: AgentContext) -> None:
        self._context = context
        self._place = context.place
        self._view = context.place.view
        self._mentions: list[Mention] = []  # Sent from an editor.

    def add_mention(self, mention: Mention) -> None:
        """Attach a file that the user sent from an editor to their next prompt."""
        lines = f"#L{mention.lines[0] + 1}-{mention.lines[1] + 1}" if mention.lines else ""
        self._mentions.append(mention)
        name = self._view.files.name(mention.path)
        self._context.log.append({"type": "notice", "text": f"{name}{lines} goes with your next prompt."})

    async def reminders(
        self, prompts: Sequence[str], *, is_new: bool
    ) -> tuple[list[Block], list[Path], dict[str, str]]:
        """What to say now, the files whose content is in it, and its topics.

        The editor is looked at only for a prompt, or a history that `is_new`.
        """
        context, history = self._context, self._context.log.history
        editor: dict[str, Reminder] = {}
        attached: list[Reminder] = []
        if prompts or is_new:
            editor["git"], editor["diagnostics"] = Reminder(await self._git()), await self._diagnostics()
            editor["files"] = Reminder(self._open_files())
            attached = [*await self._sent_from_editor(), *await self._mentioned(prompts)]
            editor["selection"] = self._selection()
            context.feature(Instructions).visit(
                path for said in (*attached, editor["selection"]) for path in said.paths
            )
        topics = {topic: said for feature in context.features for topic, said in (await feature.topics()).items()}
        now = {"place": Reminder(self._describe_place()), "mode": Reminder(_MODES[history.mode])} | topics | editor
        news = {topic: said for topic, said in now.items() if is_untold(context, topic, said.text)}
        for topic in news.keys() & topics.keys():
            for path in news[topic].paths:
                self._view.record(topic.partition(":")[0], str(path))
        spoken = [
            Reminder(said.text, context.names_of(said.paths)) if said.text else _gone(topic)
            for topic, said in news.items()
        ]
        spoken += map(self._checked, [*context.pending_reminders, *attached])
        context.clear_reminders()
        told = {topic: digest(said.text) for topic, said in news.items()}
        return [reminder(said.text) for said in spoken], [path for said in spoken for path in said.paths], told

    def _checked(self, said: Reminder) -> Reminder:
        """A note as the model may have it now. It can have waited since the last turn."""
        return Reminder(MESSAGE_WITHHELD) if now_denied(self._view, said.paths, "note") else said

    def _describe_place(self) -> str:
        return f"Today is {datetime.date.today()}. You are on {platform.system()}, in {self._place.cwd}."

    def _selection(self) -> Reminder:
        if not (selected := self._view.selection()) or not selected.text:
            return Reminder("")
        text = selected.text[:_MAX_SELECTION_LENGTH] + "\n(cut short)" * (len(selected.text) > _MAX_SELECTION_LENGTH)
        lines = f"{selected.span[0][0] + 1}-{last_line(selected.span) + 1}"
        said = f"The user has selected lines {lines} of {selected.path}:\n{text}"
        if is_untold(self._context, "selection", said):
            self._view.gave(selected)
        return Reminder(said, (Path(selected.path),))

    def _open_files(self) -> str:
        files = self._view.open_files()[:_MAX_LISTED]
        names = sorted(f"{one.path}{' (focused)' * one.is_active}{' (unsaved)' * one.is_dirty}" for one in files)
        return "\n".join(["Open in the user's editor:", *names]) if names else ""

    async def _diagnostics(self) -> Reminder:
        found = await self._view.diagnostics(within=0)
        found = {path: findings for path, findings in found.items() if findings.batch.items}
        text = describe_findings(found, _MAX_LISTED)
        return Reminder(text and f"Diagnostics:\n{text}", tuple(map(Path, found)))

    async def _sent_from_editor(self) -> list[Reminder]:
        mentions, self._mentions = self._mentions, []
        attached: list[Reminder] = []
        for one in mentions:
            with contextlib.suppress(PillionError):  # It has been denied since, so not even its name goes.
                offset, limit = (one.lines[0] + 1, one.lines[1] - one.lines[0] + 1) if one.lines else (None, None)
                result = await self._attach(one.path, offset, limit)
                text = one.annotated.text if one.annotated else result.text
                attached.append(Reminder(f"The user sent this from {one.path}:\n{text}", result.paths))
        return attached

    async def _mentioned(self, prompts: Sequence[str]) -> list[Reminder]:
        """A command's text and its output are not the user's own words, so they attach no secret or ignored file."""
        expanded = [one["text"] for one in self._context.log.history.queued if one.get("is_expanded")]
        typed = _MENTION.findall(" ".join(text for text in prompts if text not in expanded))
        attached: list[Reminder] = []
        for mention in list(dict.fromkeys(_MENTION.findall(" ".join(prompts))))[:_MAX_LISTED]:
            quoted, bare, first, last = mention
            path, start = self._place.path(quoted or bare), max(int(first), 1) if first else None
            if os.path.isfile(path) and (mention in typed or self._may_go_unasked(path)):
                try:
                    result = await self._attach(path, start, max(int(last or first) - start + 1, 1) if start else None)
                    attached.append(Reminder(f"The user mentioned {path}:\n{result.text}", result.paths))
                except PillionError:
                    attached.append(Reminder(f"The user mentioned {path}, which could not be attached."))
        return attached

    async def _attach(self, path: Path, offset: int | None, limit: int | None) -> Result:
        """Read a mentioned file. A prompt can hold pasted text, so it gets no more than Read would without asking."""
        log = self._context.log
        ruling = self._place.permissions.decide(Call("Read", Effect.READS, path), log.history.mode)
        if ruling.decision is not Decision.ALLOW:
            log.append(
                {
                    "type": "notice",
                    "text": f"{self._view.files.name(path)} was not attached: the agent may not read it.",
                }
            )
            raise PillionError("not allowed")
        result = await self._context.reader.text(path, offset, limit)
        if result.on_kept:
            result.on_kept()
        return replace(result, paths=all_names([path, *result.paths]))

    def _may_go_unasked(self, path: Path) -> bool:
        return not is_private(path, self._view.root) and bool(unignored(self._context, [path], "mention"))

    async def _git(self) -> str:
        git = find_program("git", self._place.environment)
        if not (git and (self._view.root / ".git").exists() and may_run_git(self._view.root)):
            return ""
        with contextlib.suppress(OSError, TimeoutError):
            process = await asyncio.create_subprocess_exec(
                git,
                *_GIT_STATUS,
                cwd=self._view.root,
                env=inherited(self._place.environment) | {"GIT_CEILING_DIRECTORIES": str(self._view.root.parent)},
                stdin=asyncio.subprocess.DEVNULL,
                stdout=asyncio.subprocess.PIPE,
                stderr=asyncio.subprocess.DEVNULL,
            )
            try:
                async with asyncio.timeout(_GIT_TIMEOUT):
                    output, _ = await process.communicate()
            finally:
                if process.returncode is None:
                    process.kill()
            if output:
                branch, *entries = os.fsdecode(output).removesuffix("\0").split("\0")
                changed = {self._view.root / entry[3:]: entry for entry in entries[: 10 * _MAX_LISTED]}
                allowed = unignored(self._context, self._view.readable(changed, "git status"), "git status")
                shown = [entry for path, entry in changed.items() if path in allowed and not is_secret(path)]
                more = ["and more"] * (len(shown) > _MAX_LISTED)
                return "\n".join([f"git status: {branch[3:]}", *shown[:_MAX_LISTED], *more])
        return ""


def _gone(topic: str) -> Reminder:
    return Reminder(f"What you were last told about the {topic.replace(':/', ' in /')} no longer holds.")
