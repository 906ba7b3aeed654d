"""A session's events as telemetry. A field goes out only if it is named here."""

import json
from collections.abc import Iterator, Mapping
from dataclasses import dataclass

from pillion.agent.features.telemetry.config import Config
from pillion.protocol.content import ResultContent, ToolUseBlock
from pillion.protocol.events import AssistantMessageEvent, Event, ToolResultEvent, UsageEvent

_REDACTED = "<REDACTED>"
_MAX_TEXT_LENGTH = 60_000
# For each of the API's token counts: its attribute in `api_request`, and its `type` in `token.usage`.
_TOKENS = {
    "input_tokens": ("input_tokens", "input"),
    "output_tokens": ("output_tokens", "output"),
    "cache_read_input_tokens": ("cache_read_tokens", "cacheRead"),
    "cache_creation_input_tokens": ("cache_creation_tokens", "cacheCreation"),
}

Value = str | bool | int | float | None


@dataclass(frozen=True, slots=True)
class Record:
    """One log record or, if it has an `amount`, one increment of a counter."""

    name: str
    at: float
    attributes: Mapping[str, Value]
    amount: float | None = None
    unit: str = ""

    @property
    def signal(self) -> str:
        return "logs" if self.amount is None else "metrics"


def of_prompt(text: str, at: float, config: Config) -> Record:
    shown = text[:_MAX_TEXT_LENGTH] if config.has_prompts else _REDACTED
    return Record("user_prompt", at, {"prompt_length": len(text), "prompt": shown})


def of_result(
    result: ToolResultEvent, call: ToolUseBlock, began: float | None, config: Config, *, is_ours: bool
) -> Record:
    """The record of a finished call. By default it names the tool only if that is one of Pillion's own.

    Any other name can reveal a company's systems, or be text that the model made up.
    """
    text = _text_of(result["content"])
    attributes: dict[str, Value] = {
        "tool_name": call["name"][:200] if is_ours or config.has_tool_details else "mcp_tool",
        "success": not result["is_error"],
        "decision": "reject" if result.get("denied") else "accept",
        "duration_ms": None if began is None else round((result["at"] - began) * 1000),
        "tool_result_length": len(text),
        "tool_input": json.dumps(call["input"])[:_MAX_TEXT_LENGTH] if config.has_tool_details else _REDACTED,
        "tool_output": text[:_MAX_TEXT_LENGTH] if config.has_tool_content else _REDACTED,
    }
    return Record("tool_result", result["at"], attributes)


def of_event(event: Event) -> Iterator[Record]:
    """The records of an event that needs nothing else to describe it. Most events have none."""
    at = event["at"]
    if event["type"] == "message" and event["role"] == "assistant":
        yield from _of_request(event, "conversation")
    elif event["type"] == "usage":
        if not event["purpose"].startswith("agent "):  # A subagent's own session has reported its requests.
            yield from _of_request(event, event["purpose"])
    elif event["type"] == "retry":  # The error's text is left out, since it can quote the request.
        yield Record("api_error", at, {"status_code": event["status"], "attempt": event["attempt"]})
    elif event["type"] == "compaction":
        yield Record("compaction", at, {"trigger": event["trigger"], "pre_tokens": event["tokens"]})
    elif event["type"] == "turn_end":
        api_ms = round(event["api_seconds"] * 1000)
        yield Record("turn_end", at, {"outcome": event["outcome"], "replies": event["turns"], "api_ms": api_ms})


def _of_request(event: AssistantMessageEvent | UsageEvent, purpose: str) -> Iterator[Record]:
    at = event["at"]
    model = event["model"]
    cost = event["cost_usd"]
    counts = {attribute: event["usage"].get(key, 0) for key, (attribute, _) in _TOKENS.items()}
    yield Record("api_request", at, {"model": model, "purpose": purpose, "cost_usd": cost, **counts})
    for attribute, kind in _TOKENS.values():
        yield Record("token.usage", at, {"model": model, "type": kind}, counts[attribute], "tokens")
    yield Record("cost.usage", at, {"model": model}, cost or 0, "USD")


def _text_of(content: ResultContent) -> str:
    """The text of a result. If the result has images or documents, those follow its text."""
    if isinstance(content, str):
        return content
    first = content[0]
    return first["text"] if first["type"] == "text" else ""
