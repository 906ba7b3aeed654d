"""The text of events, as the terminal, `pillion -p`, the export and ACP all show it."""

from __future__ import annotations

from collections.abc import Iterable
from typing import TYPE_CHECKING, TypeGuard

from pillion.protocol.rewind import effective

if TYPE_CHECKING:
    from pillion.protocol.events import AssistantMessageEvent, Event, RetryEvent, RewindEvent, ToolResultEvent


def is_reply(event: Event) -> TypeGuard[AssistantMessageEvent]:
    return event["type"] == "message" and event["role"] == "assistant"


def reply_text(event: AssistantMessageEvent) -> str:
    return "".join(block["text"] for block in event["content"] if block["type"] == "text")


def result_text(event: ToolResultEvent) -> str:
    """A call's result as text, with a placeholder for each image or document."""
    content = event["content"]
    if isinstance(content, str):
        return content
    return "\n".join(block["text"] if block["type"] == "text" else f"[{block['type']}]" for block in content)


def retry_text(event: RetryEvent) -> str:
    return (
        f"{event['error'].rstrip('.')}. Trying {event['model']} again in {max(event['delay'], 1):.0f} s "
        f"({event['attempt']} of {event['max_retries']})."
    )


def rewind_text(event: RewindEvent) -> str:
    rewound = []
    if event["conversation"]:
        rewound.append("the conversation")
    if event["files"]:
        rewound.append("the files")
    return f"Rewound {' and '.join(rewound)}."


def still_counting(log: Iterable[Event]) -> list[Event]:
    """The log as if the rewound parts of the conversation had never happened, so also without those rewinds."""
    return [event for event in effective(log) if not (event["type"] == "rewind" and event["conversation"])]
