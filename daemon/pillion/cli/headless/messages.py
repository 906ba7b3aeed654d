"""A session's events as the objects that Claude Code prints, so that scripts written for it can read ours."""

from __future__ import annotations

import os
import time
from typing import TYPE_CHECKING

from pillion import __version__
from pillion.client.channel import new_key

if TYPE_CHECKING:
    from pillion.protocol.events import AssistantMessageEvent, Event, RetryEvent, ToolResultEvent, TurnEndEvent
    from pillion.protocol.replies import Live, OpenedSession

Message = dict[str, object]  # It is only ever printed.

_RESULT_SUBTYPES = {"done": "success", "max_turns": "error_max_turns", "max_budget": "error_max_budget_usd"}
_FAILURES = {
    "interrupted": "the turn was interrupted.",
    "max_turns": "the turn reached --max-turns.",
    "max_budget": "the turn reached --max-budget-usd.",
}
# The API's name for each count of tokens, and its name in `modelUsage`.
_TOKEN_NAMES = {
    "input_tokens": "inputTokens",
    "output_tokens": "outputTokens",
    "cache_read_input_tokens": "cacheReadInputTokens",
    "cache_creation_input_tokens": "cacheCreationInputTokens",
}


def failure(end: TurnEndEvent) -> str:
    """Why a turn ended before it was done."""
    return _FAILURES.get(end["outcome"], end["text"])


def _uuid() -> str:
    key = new_key()  # Importing the `uuid` module would slow the start.
    return f"{key[:8]}-{key[8:12]}-4{key[13:16]}-8{key[17:20]}-{key[20:]}"


class _ModelUsage:
    """What the replies of one model have used in this turn."""

    def __init__(self) -> None:
        self._tokens = dict.fromkeys(_TOKEN_NAMES.values(), 0)
        self._cost: float = 0
        self._context_window: int | None = None

    def add(self, reply: AssistantMessageEvent) -> None:
        for api_name, printed_name in _TOKEN_NAMES.items():
            self._tokens[printed_name] += reply["usage"].get(api_name) or 0
        self._cost += reply["cost_usd"] or 0
        self._context_window = reply["context_window"]

    def to_json(self) -> dict[str, object]:
        return {**self._tokens, "costUSD": self._cost, "contextWindow": self._context_window}


class MessageFormatter:
    """Makes the messages of one turn. It must be given every event, since the last message adds up their usage."""

    def __init__(self, session: OpenedSession) -> None:
        self._session = session
        self._began = time.monotonic()
        self._usage_by_model: dict[str, _ModelUsage] = {}

    def init_message(self, live: Live) -> Message:
        commands = self._session["commands"]
        return self._message(
            "system",
            subtype="init",
            cwd=self._session["cwd"],
            model=self._session["model"],
            tools=self._session["tools"],
            mcp_servers=live["mcp_servers"],
            permissionMode=self._session["mode"],
            slash_commands=[command["name"] for command in commands],
            skills=[command["name"] for command in commands if command["is_skill"]],
            apiKeySource="ANTHROPIC_API_KEY" if os.environ.get("ANTHROPIC_API_KEY") else "none",
            pillion_version=__version__,
        )

    def message_for(self, event: Event) -> Message | None:
        """The message for an event, or None if Claude Code prints nothing like it."""
        if event["type"] == "message" and event["role"] == "assistant":
            self._usage_by_model.setdefault(event["model"], _ModelUsage()).add(event)
            return self._reply_message(event)
        if event["type"] == "tool_result":
            return self._tool_result_message(event)
        if event["type"] == "retry":
            return self._retry_message(event)
        return None

    def result_message(self, end: TurnEndEvent) -> Message:
        is_done = end["outcome"] == "done"
        conclusion: Message = {"result": end["text"]} if is_done else {"errors": [failure(end)]}
        return self._message(
            "result",
            subtype=_RESULT_SUBTYPES.get(end["outcome"], "error_during_execution"),
            is_error=not is_done,
            **conclusion,
            num_turns=end["turns"],
            duration_ms=round((time.monotonic() - self._began) * 1000),
            duration_api_ms=round(end["api_seconds"] * 1000),
            stop_reason=end["stop_reason"],
            total_cost_usd=end["cost_usd"] or 0,
            usage=dict.fromkeys(_TOKEN_NAMES, 0) | end["usage"],
            modelUsage={model: usage.to_json() for model, usage in self._usage_by_model.items()},
            permission_denials=end["denials"],
        )

    def _reply_message(self, event: AssistantMessageEvent) -> Message:
        reply = {
            "id": event["id"],
            "role": event["role"],
            "model": event["model"],
            "content": event["content"],
            "stop_reason": event["stop_reason"],
            "usage": event["usage"],
            "type": "message",
            "stop_sequence": None,
        }
        return self._message("assistant", message=reply, parent_tool_use_id=None)

    def _tool_result_message(self, event: ToolResultEvent) -> Message:
        block = {
            "type": "tool_result",
            "tool_use_id": event["id"],
            "content": event["content"],
            "is_error": event["is_error"],
        }
        return self._message("user", message={"role": "user", "content": [block]}, parent_tool_use_id=None)

    def _retry_message(self, event: RetryEvent) -> Message:
        return self._message(
            "system",
            subtype="api_retry",
            attempt=event["attempt"],
            max_retries=event["max_retries"],
            retry_delay_ms=round(event["delay"] * 1000),
            error_status=event["status"],
            error=event["error"],
        )

    def _message(self, type: str, **fields: object) -> Message:
        return {"type": type, **fields, "session_id": self._session["id"], "uuid": _uuid()}
