"""A session's events as the objects that Claude Code prints, so that scripts written for it can read ours."""

import os
import time
from typing import Any

from pillion import __version__
from pillion.client.channel import Event, new_key
from pillion.client.events import is_reply

Message = dict[str, Any]

_SUBTYPES = {"done": "success", "max_turns": "error_max_turns", "max_budget": "error_max_budget_usd"}
_STOPS = {
    "interrupted": "the turn was interrupted.",
    "max_turns": "the turn reached --max-turns.",
    "max_budget": "the turn reached --max-budget-usd.",
}
_COUNTS = {
    "input_tokens": "inputTokens",
    "output_tokens": "outputTokens",
    "cache_read_input_tokens": "cacheReadInputTokens",
    "cache_creation_input_tokens": "cacheCreationInputTokens",
}


def failure(end: Event) -> str:
    """Why a turn that is not done ended."""
    return _STOPS.get(end["outcome"]) or str(end["text"])


def _uuid() -> str:
    key = new_key()  # The `uuid` module would slow the start.
    return f"{key[:8]}-{key[8:12]}-4{key[13:16]}-8{key[17:20]}-{key[20:]}"


class MessageFormatter:
    def __init__(self, session: dict[str, Any]) -> None:
        self._session = session
        self._began = time.monotonic()
        self._by_model: dict[str, Message] = {}

    def init(self, live: dict[str, Any]) -> Message:
        commands = self._session["commands"]
        return self._shape(
            "system",
            subtype="init",
            cwd=self._session["cwd"],
            model=self._session["model"],
            tools=self._session["tools"],
            mcp_servers=live["mcp_servers"],
            permissionMode=self._session["mode"],
            slash_commands=[one["name"] for one in commands],
            skills=[one["name"] for one in commands if one["is_skill"]],
            apiKeySource="ANTHROPIC_API_KEY" if os.environ.get("ANTHROPIC_API_KEY") else "none",
            pillion_version=__version__,
        )

    def of(self, event: Event) -> Message | None:
        if is_reply(event):
            self._count(event)
            message = {name: event[name] for name in ("id", "role", "model", "content", "stop_reason", "usage")}
            message |= {"type": "message", "stop_sequence": None}
            return self._shape("assistant", message=message, parent_tool_use_id=None)
        if event["type"] == "tool_result":
            block = {"type": "tool_result", "tool_use_id": event["id"]}
            block |= {"content": event["content"], "is_error": event["is_error"]}
            return self._shape("user", message={"role": "user", "content": [block]}, parent_tool_use_id=None)
        if event["type"] == "retry":
            return self._shape(
                "system",
                subtype="api_retry",
                attempt=event["attempt"],
                max_retries=event["max_retries"],
                retry_delay_ms=round(event["delay"] * 1000),
                error_status=event["status"],
                error=event["error"],
            )
        return None

    def result(self, end: Event) -> Message:
        is_done = end["outcome"] == "done"
        return self._shape(
            "result",
            subtype=_SUBTYPES.get(end["outcome"], "error_during_execution"),
            is_error=not is_done,
            **({"result": end["text"]} if is_done else {"errors": [failure(end)]}),
            num_turns=end["turns"],
            duration_ms=round((time.monotonic() - self._began) * 1000),
            duration_api_ms=round(end["api_seconds"] * 1000),
            stop_reason=end["stop_reason"],
            total_cost_usd=end["cost_usd"] or 0,
            usage=dict.fromkeys(_COUNTS, 0) | end["usage"],
            modelUsage=self._by_model,
            permission_denials=end["denials"],
        )

    def _count(self, reply: Event) -> None:
        used = self._by_model.setdefault(reply["model"], dict.fromkeys([*_COUNTS.values(), "costUSD"], 0))
        for ours, theirs in _COUNTS.items():
            used[theirs] += reply["usage"].get(ours) or 0
        used["costUSD"] += reply["cost_usd"] or 0
        used["contextWindow"] = reply["context_window"]

    def _shape(self, type: str, **fields: object) -> Message:
        return {"type": type, **fields, "session_id": self._session["id"], "uuid": _uuid()}
