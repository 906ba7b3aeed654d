"""A session's events as telemetry. A field goes out only if it is named here."""

import json
from collections.abc import Iterator, Mapping
from dataclasses import dataclass

from pillion.agent.features.telemetry.config import Config
from pillion.agent.model.reply import Block
from pillion.protocol.events import Event

_REDACTED = "<REDACTED>"
_MAX_TEXT_LENGTH = 60_000
_TOKENS = {
    "input_tokens": ("input_tokens", "input"),
    "output_tokens": ("output_tokens", "output"),
    "cache_read_input_tokens": ("cache_read_tokens", "cacheRead"),
    "cache_creation_input_tokens": ("cache_creation_tokens", "cacheCreation"),
}

Value = str | bool | int | float | None


@dataclass(frozen=True, slots=True)
class Record:
    """An event, or with an `amount` a step of a counter."""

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


def of_result(result: Event, call: Block, began: float | None, config: Config, *, is_ours: bool) -> Record:
    """The name of a tool that is not ours can tell of a company's systems, or be text that the model made up."""
    content = result["content"]
    text = content if isinstance(content, str) else content[0]["text"]
    attributes = {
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
    at = event["at"]
    match event:
        case {"type": "usage", "purpose": purpose} if purpose.startswith("agent "):
            pass  # The subagent's own session has reported it.
        case {"type": "message", "role": "assistant"} | {"type": "usage"}:
            model, cost, usage = event["model"], event["cost_usd"], event["usage"]
            counts = {name: usage.get(ours, 0) for ours, (name, _) in _TOKENS.items()}
            purpose = event.get("purpose", "conversation")
            yield Record("api_request", at, {"model": model, "purpose": purpose, "cost_usd": cost, **counts})
            for name, kind in _TOKENS.values():
                yield Record("token.usage", at, {"model": model, "type": kind}, counts[name], "tokens")
            yield Record("cost.usage", at, {"model": model}, cost or 0, "USD")
        case {"type": "retry"}:  # Its message can quote the request.
            yield Record("api_error", at, {"status_code": event["status"], "attempt": event["attempt"]})
        case {"type": "compaction"}:
            yield Record("compaction", at, {"trigger": event["trigger"], "pre_tokens": event["tokens"]})
        case {"type": "turn_end"}:
            seconds = event["api_seconds"]
            attributes = {"outcome": event["outcome"], "replies": event["turns"], "api_ms": round(seconds * 1000)}
            yield Record("turn_end", at, attributes)
