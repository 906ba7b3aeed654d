"""What a paired device may see. Rules are judged afresh on the way out, since they may be newer than the log."""

import asyncio
import functools
import json
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

from pillion import home
from pillion.agent.options import Options
from pillion.agent.parts.overflow import folder_of
from pillion.policy.judge import Judge
from pillion.policy.sensitive import is_secret
from pillion.policy.spellings import real_path
from pillion.service.named import named_files
from pillion.service.reports import review_report
from pillion.service.reviews import digest_of
from pillion.service.services import Services
from pillion.store.sessions import SessionRow
from pillion.workspace.gate import Gate
from pillion.workspace.review import Review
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
_TEXTS = ("content", "summary", "text", "plan")
_LONGEST_RESULT = 4000


def live_for_device(live: dict[str, Any]) -> dict[str, Any]:
    return {name: live[name] for name in _LIVE if name in live}


async def events_for_device(services: Services, row: SessionRow, events: list[Event]) -> list[Event]:
    if not any(event.get("paths") or event["type"] == "tool_result" for event in events):
        return list(map(_visible, events))
    judges = _judges(services, row)
    is_denied = functools.cache(lambda path: _is_denied(judges, path))

    def sifted(event: Event) -> Event:
        visible = _visible(event)
        is_second_hand = event["type"] == "tool_result" and event["name"] == "TaskOutput"  # It names no command.
        if any(name in visible for name in _TEXTS) and (is_second_hand or any(map(is_denied, _paths(event, row)))):
            return {name: value for name, value in visible.items() if name not in _TEXTS} | {"withheld": True}
        return visible

    return await asyncio.to_thread(lambda: list(map(sifted, events)))  # A command's wildcards walk the disk.


class ReviewSieve:
    """For one reply. A session's own rules cover its reviews, also once nobody is attached to it."""

    def __init__(self, services: Services, workspace: Workspace) -> None:
        self._workspace = workspace
        table = services.agent.sessions.table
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
        return review.is_private or any(_is_denied(judges, one) for one in (review.path, review.origin) if one)

    def report(self, review: Review, *, with_text: bool = False) -> dict[str, Any]:
        if self.withholds(review):
            return review_report(self._workspace, review) | {"hunks": [], "withheld": True}
        return review_report(self._workspace, review, with_text=with_text) | {"digest": digest_of(review)}


def _is_denied(judges: list[Judge], path: Path) -> bool:
    real = real_path(path)
    is_copy = real.is_relative_to(real_path(folder_of("")))  # Of a long result, and nothing says of which.
    return is_copy or is_secret(path) or is_secret(real) or any(judge.denial(path) for judge in judges)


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
        half = _LONGEST_RESULT // 2
        visible["content"] = text if len(text) <= _LONGEST_RESULT else f"{text[:half]}\n[…]\n{text[-half:]}"
    return visible


def _paths(event: Event, row: SessionRow) -> Iterator[Path]:
    yield from map(Path, event.get("paths", ()))
    if event["type"] == "tool_result":
        folders = {row.root, row.cwd, Path(event.get("cwd") or row.cwd)}
        yield from named_files(event["subject"], folders, is_command=event["name"] == "Bash")


def _judges(services: Services, row: SessionRow) -> list[Judge]:
    """By the session's own rules, and by those of everyone who works in its workspace, even if that is closed."""
    if row.parent and (lead := services.agent.sessions.table.get(row.parent)):
        return _judges(services, lead) + _judges(services, replace(row, parent=None))
    folder = services.agent.sessions.table.claude_folder(row.id) or home.claude_folder()
    scope = Options().scope(Options.model_validate_json(row.options), row.cwd, {"CLAUDE_CONFIG_DIR": str(folder)})
    if workspace := services.registry.get(row.root):
        return [workspace.gate.judge([scope]), workspace.judge()]
    gate = Gate(row.root)
    gate.claude_folders = [at for one in services.workspaces.all() if one.root == row.root for at in one.claude_folders]
    return [gate.judge([scope])]
