"""What a paired device may see. Rules are judged afresh on the way out, since they may be newer than the log."""

import functools
import os
import re
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

from pillion import home
from pillion.agent.options import Options
from pillion.policy.judge import Judge
from pillion.policy.sensitive import is_secret
from pillion.service.reports import review_report
from pillion.service.services import Services
from pillion.store.sessions import SessionRow
from pillion.text.content import well_formed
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
_WORD = re.compile(r"[^\s'\"<>|;&=()]+")
_FILE_NAME = re.compile(r"[\w./~-]{0,200}\.\w{1,20}")
_MOST_WORDS = 100


def live_for_device(live: dict[str, Any]) -> dict[str, Any]:
    return {name: live[name] for name in _LIVE if name in live}


def events_for_device(services: Services, row: SessionRow, events: list[Event]) -> list[Event]:
    judges = functools.cache(lambda: _judges(services, row))

    @functools.cache
    def is_denied(path: Path) -> bool:
        return is_secret(path) or any(judge.denial(path) for judge in judges())

    def sifted(event: Event) -> Event:
        visible = _visible(event)
        if any(name in visible for name in _TEXTS) and any(map(is_denied, _paths(event, row))):
            return {name: value for name, value in visible.items() if name not in _TEXTS} | {"withheld": True}
        return visible

    return list(map(sifted, events))


def is_withheld(judge: Judge, review: Review) -> bool:
    return review.is_private or any(is_secret(one) or judge.denial(one) for one in (review.path, review.origin) if one)


def review_for_device(workspace: Workspace, review: Review, *, with_text: bool = False) -> dict[str, Any]:
    if is_withheld(workspace.judge(), review):
        return review_report(workspace, review) | {"hunks": [], "withheld": True}
    return review_report(workspace, review, with_text=with_text)


def _visible(event: Event) -> Event:
    names = ("seq", "at", "type", *_FIELDS.get(event["type"], ()))
    visible = {name: event[name] for name in names if name in event}
    if event["type"] == "message" and event["role"] == "assistant":  # Its calls quote the files that they edit.
        texts = [block["text"] for block in event["content"] if block["type"] == "text"]
        visible["content"] = [{"type": "text", "text": text} for text in texts]
    elif event["type"] == "tool_result":
        content = event["content"]
        text = content if isinstance(content, str) else "\n".join(one.get("text", "") for one in content)
        half = _LONGEST_RESULT // 2
        visible["content"] = text if len(text) <= _LONGEST_RESULT else f"{text[:half]}\n[…]\n{text[-half:]}"
    return visible


def _paths(event: Event, row: SessionRow) -> Iterator[Path]:
    yield from map(Path, event.get("paths", ()))
    if event["type"] == "tool_result":  # A command or a failure does not say what it read, but it may name it.
        subject = well_formed(event["subject"]).replace("\0", " ")
        for folder in {row.root, row.cwd, Path(event.get("cwd") or row.cwd)}:
            for word in [subject, *_WORD.findall(subject)[:_MOST_WORDS]]:
                path = folder / os.path.expanduser(word)
                if _FILE_NAME.fullmatch(word) or os.path.lexists(path):  # It may have been deleted since.
                    yield path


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
