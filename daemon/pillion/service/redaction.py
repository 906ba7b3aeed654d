"""What a paired device may see. Rules are judged afresh on the way out, since they may be newer than the log."""

import asyncio
import functools
import json
from dataclasses import replace
from pathlib import Path
from typing import Any

from pillion import home
from pillion.policy.paths.identity import real_path
from pillion.policy.paths.path_policy import PathPolicy
from pillion.policy.paths.sensitive import is_secret
from pillion.policy.shell.exposure import Exposure, exposure_of
from pillion.policy.subject_paths import named_files
from pillion.service.handlers.reports import review_report
from pillion.service.handlers.reviews import digest_of
from pillion.service.services import Services
from pillion.sessions.history import LEAD, History
from pillion.sessions.options import Options
from pillion.sessions.sources import WITHHELD, all_names, results_folder, sources_of
from pillion.store.sessions import SessionRow
from pillion.workspace.gate import Gate
from pillion.workspace.review.model import Review
from pillion.workspace.workspace import Workspace

Event = dict[str, Any]

# A field that is not named here stays behind, and so do all those of a type that is not.
_FIELDS = {
    "prompt": ("text", "key", "by", "sender"),
    "expansion": ("prompts", "error"),
    "message": ("role", "prompts", "model", "usage", "cost_usd", "context_window"),
    "tool_start": ("id", "name", "subject"),
    "tool_result": ("id", "name", "subject", "is_error", "summary", "review"),
    "question": ("id", "kind", "agent", "tool", "subject", "reason", "always", "review", "name", "questions", "plan"),
    "answer": ("question", "choice", "text", "answers", "by"),
    "verdict": ("id", "name", "subject", "decision", "reason"),
    "task": ("id", "subject", "status", "owner", "blocked_by"),
    "retry": ("attempt", "max_retries", "delay", "error", "model"),
    "settings": ("mode", "model"),
    "rewind": ("to", "cut", "files", "conversation"),
    "notice": ("text",),
    "output": ("text",),
    "usage": ("usage", "cost_usd"),
    "compaction": ("trigger", "tokens"),
    "agent": ("id", "name", "kind", "description", "status"),
    "place": ("cwd", "worktree"),
    "turn_end": ("outcome", "text", "cost_usd"),
}
_LIVE = ("revision", "state", "text", "questions", "tasks", "agents")
_TEXTS = ("content", "summary", "text", "plan", "error")
_SHARING_TOOLS = ("TaskCreate", "TaskGet", "TaskUpdate", "TaskList", "SendMessage")
_MAX_RESULT_LENGTH = 4000


def live_for_device(live: dict[str, Any]) -> dict[str, Any]:
    return {name: live[name] for name in _LIVE if name in live}


async def events_for_device(services: Services, row: SessionRow, events: list[Event]) -> list[Event]:
    return await SessionRedactor(services, row).events(events)


class SessionRedactor:
    """What a device may see of one session. It remembers its verdicts, so make a new one for each reply."""

    def __init__(self, services: Services, row: SessionRow) -> None:
        self.row = row
        self._services = services
        self._judges: list[PathPolicy] = []
        self._is_denied = functools.cache(lambda name: any(judge.denial(Path(name)) for judge in self._judges))
        self._is_private = functools.cache(self._judge_source)
        self._has_read_private_file: bool | None = None if row.parent else False  # Of a subagent, once known.

    async def events(self, events: list[Event]) -> list[Event]:
        if not self.row.parent and not any(event.get("paths") or event["type"] == "tool_result" for event in events):
            return list(map(_visible, events))
        await self._prepare()
        return await asyncio.to_thread(lambda: list(map(self._sifted, events)))  # Judging files reads the disk.

    async def live(self, live: dict[str, Any]) -> dict[str, Any]:
        """Call this as soon as `live` is made, since it looks up who wrote the tasks as they are now."""
        shown = live_for_device(live)
        lead = self._services.host.sessions.loaded(self.row.parent or self.row.id)
        stored = dict(lead.log.history.tasks) if lead else {}
        if "agents" in shown:
            shown["agents"] = [agent | {"doing": _without_shared_text(agent["doing"])} for agent in shown["agents"]]
        if not self.row.parent and not any(map(_task_paths, stored.values())):
            return shown
        await self._prepare()
        if self._has_read_private_file:
            shown["text"] = ""

        def sifted(task: dict[str, Any]) -> dict[str, Any]:
            if task["id"] in stored and not any(map(self._is_private, _task_paths(stored[task["id"]]))):
                return task
            return task | {"subject": WITHHELD, "active_form": "", "withheld": True}

        if "tasks" in shown:
            shown["tasks"] = await asyncio.to_thread(lambda: list(map(sifted, shown["tasks"])))
        return shown

    async def _prepare(self) -> None:
        self._judges = self._judges or _judges(self._services, self.row)
        if self._has_read_private_file is None:
            sessions = self._services.host.sessions
            if session := sessions.loaded(self.row.id):
                held = set(session.log.history.held)
            else:
                held = History(map(json.loads, sessions.table.events(self.row.id))).held
            self._has_read_private_file = await asyncio.to_thread(lambda: self._exposes(sources_of(held)))

    def _sifted(self, event: Event) -> Event:
        visible = _visible(event)
        if event["type"] == "task":
            if any(map(self._is_private, _task_paths(event))):
                return visible | {"subject": WITHHELD, "withheld": True}
            return visible
        if self._has_read_private_file and event["type"] in ("message", "tool_start", "tool_result"):
            # A subagent's report is withheld from devices, and its own log would show the same words.
            if event.get("name") in _SHARING_TOOLS:
                return _without_text(visible) | {"subject": ""}
            if event.get("role") == "assistant":
                return _without_text(visible)
        if any(visible.get(name) for name in _TEXTS) and self._quotes_private_file(event):
            return _without_text(visible)
        return visible

    def _quotes_private_file(self, event: Event) -> bool:
        paths = event.get("paths", ())
        if any(map(self._is_private, paths)):
            return True
        if event["type"] != "tool_result":
            return False
        if event["name"] == "TaskOutput":  # A job can read anything, long after its command was analysed.
            return True
        folders = {self.row.root, self.row.cwd, Path(event.get("cwd") or self.row.cwd)}
        if event["name"] != "Bash" or event.get("denied"):
            named = named_files(event["subject"], folders, is_command=event["name"] == "Bash")
            return any(self._is_private(str(path)) for path in named)
        # An earlier release recorded no sources, so the best that can be done is to analyse the command now.
        return not paths and any(self._exposes(exposure_of(event["subject"], folder)) for folder in folders)

    def _judge_source(self, path: str) -> bool:
        return self._exposes(sources_of([path]))

    def _exposes(self, exposure: Exposure) -> bool:
        if not exposure.is_complete:
            return True
        copies = real_path(results_folder(""))
        return any(self._is_denied(name) or _is_sensitive(Path(name), copies) for name in exposure.files)


class ReviewRedactor:
    """For one reply. A session's own rules cover its reviews, also once nobody is attached to it."""

    def __init__(self, services: Services, workspace: Workspace) -> None:
        self._workspace = workspace
        table = services.host.sessions.table
        self._rows = [row for lead in table.latest(workspace.root) for row in (lead, *table.children(lead.id))]
        self._judge = workspace.judge()
        self._judges_of = functools.cache(functools.partial(_judges, services))
        self._began = functools.cache(
            lambda id: min((json.loads(one)["at"] for one in table.events(id, 0, 1)), default=0)
        )

    def withholds(self, review: Review) -> bool:
        # A proposal does not name its session, so any that was under way when it was made may be the author.
        named = {hunk.source.session for hunk in review.hunks if hunk.source}
        authors = [
            row
            for row in self._rows
            if row.id in named or (not named and row.updated >= review.created >= self._began(row.id))
        ]
        judges = [self._judge, *(judge for row in authors for judge in self._judges_of(row))]
        if review.document and any(map(review.document.denial, judges)):  # A conflict holds that buffer's text.
            return True
        return review.is_private or any(_is_denied(judges, one) for one in (review.path, review.origin) if one)

    def report(self, review: Review, *, with_text: bool = False) -> dict[str, Any]:
        if self.withholds(review):
            return review_report(self._workspace, review) | {"hunks": [], "withheld": True}
        return review_report(self._workspace, review, with_text=with_text) | {"digest": digest_of(review)}


def _is_denied(judges: list[PathPolicy], path: Path) -> bool:
    return any(judge.denial(path) for judge in judges) or _is_sensitive(path, real_path(results_folder("")))


def _is_sensitive(path: Path, copies: Path) -> bool:
    """Whether a file looks like a secret, or is in `copies`, the folder of long results."""
    return any(is_secret(name) or name.is_relative_to(copies) for name in all_names([path]))


def _visible(event: Event) -> Event:
    names = ("seq", "at", "type", *_FIELDS.get(event["type"], ()))
    visible = {name: event[name] for name in names if name in event}
    if event["type"] == "message" and event["role"] == "assistant":  # Its calls quote the files that they edit.
        texts = [block["text"] for block in event["content"] if block["type"] == "text"]
        visible["content"] = [{"type": "text", "text": text} for text in texts]
    elif event["type"] == "turn_end" and event["outcome"] not in ("error", "stopped"):
        del visible["text"]  # It repeats a reply or an output, without that event's `paths`.
    elif event["type"] == "tool_result":
        content = event["content"]
        text = content if isinstance(content, str) else "\n".join(one.get("text", "") for one in content)
        half = _MAX_RESULT_LENGTH // 2
        visible["content"] = text if len(text) <= _MAX_RESULT_LENGTH else f"{text[:half]}\n[…]\n{text[-half:]}"
    return visible


def _without_text(visible: Event) -> Event:
    kept = {name: value for name, value in visible.items() if name not in _TEXTS} | {"withheld": True}
    if visible["type"] == "notice":
        kept["text"] = WITHHELD
    return kept


def _without_shared_text(doing: str) -> str:
    """What a subagent is doing, less the words of a task or message that it is writing."""
    tool = doing.partition(" ")[0]
    return tool if tool in _SHARING_TOOLS else doing


def _task_paths(task: Event) -> list[str]:
    """The files that a task may quote. The lead's own words reach a device anyway, in its replies."""
    return [] if task.get("writers") == [LEAD] else task.get("paths", [])


def _judges(services: Services, row: SessionRow) -> list[PathPolicy]:
    """By the session's own rules, and by those of everyone who works in its workspace, even if that is closed."""
    if row.parent and (lead := services.host.sessions.table.get(row.parent)):
        return _judges(services, lead) + _judges(services, replace(row, parent=None))
    folder = services.host.sessions.table.claude_folder(row.id) or home.claude_folder()
    scope = Options().scope(Options.model_validate_json(row.options), row.cwd, {"CLAUDE_CONFIG_DIR": str(folder)})
    if workspace := services.registry.get(row.root):
        return [workspace.gate.judge([scope]), workspace.judge()]
    gate = Gate(row.root)
    gate.claude_folders = [at for one in services.workspaces.all() if one.root == row.root for at in one.claude_folders]
    gate.open_workspaces = {workspace.root: workspace.gate.claude_folders for workspace in services.registry}
    return [gate.judge([scope])]
