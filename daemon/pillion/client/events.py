"""Reading the log the way a person expects it."""

from collections.abc import Iterable

from pillion.client.channel import Event


def is_reply(event: Event) -> bool:
    return bool(event["type"] == "message" and event["role"] == "assistant")


def reply_text(event: Event) -> str:
    return "".join(block["text"] for block in event["content"] if block["type"] == "text")


def result_text(event: Event) -> str:
    content = event["content"]
    if isinstance(content, str):
        return content
    return "\n".join(block.get("text", f"[{block['type']}]") for block in content)


def retry_text(event: Event) -> str:
    return (
        f"{event['error'].rstrip('.')}. Trying {event['model']} again in {max(event['delay'], 1):.0f} s "
        f"({event['attempt']} of {event['max_retries']})."
    )


def still_counting(log: Iterable[Event]) -> list[Event]:
    """The log without what was rewound."""
    kept: list[Event] = []
    for event in log:
        if event["type"] == "rewind" and event["conversation"]:
            while kept and kept[-1]["seq"] >= event["to"]:
                kept.pop()
        else:
            kept.append(event)
    return kept
