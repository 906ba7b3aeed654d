"""Which events of a log still count after the user has rewound the conversation.

A rewind deletes nothing. It is one more event, with two positions in the log: `to` is the prompt that the user chose,
and `cut` is where the model was first sent that prompt. The two differ when the prompt was queued during a turn. The
replies and results between them then belong to the earlier prompt, and still count.

The web page cannot import this module, so its transcript.js repeats the rule, and a test compares the two.
"""

from __future__ import annotations

from collections.abc import Iterable
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from pillion.protocol.events import Event, RewindEvent

# Settings, files, subagents and worktrees are not part of the conversation, so a rewind of it leaves them as they are.
LASTING_TYPES = ("settings", "checkpoint", "rewind", "agent", "place")


def effective(events: Iterable[Event]) -> list[Event]:
    """The events that no rewind has taken back. The rewinds themselves are among them."""
    kept: list[Event] = []
    for event in events:
        if event["type"] == "rewind" and event["conversation"]:
            kept = [earlier for earlier in kept if outlasts(earlier, event)]
        kept.append(event)
    return kept


def outlasts(event: Event, rewind: RewindEvent) -> bool:
    """Whether an event still counts after a later rewind of the conversation."""
    if event["type"] in LASTING_TYPES:
        return True
    if event["type"] == "prompt":
        return event["seq"] < rewind["to"]
    return event["seq"] < rewind["cut"]


def cut_for(events: Iterable[Event], prompt: int) -> int:
    """The `cut` of a rewind to the prompt with this seq.

    Every call before the cut has its result, even in the middle of a turn.
    """
    for event in events:
        if event["seq"] > prompt and (event["type"] == "turn_end" or prompt in prompts_taken(event)):
            return event["seq"]
    return prompt


def prompts_taken(event: Event) -> list[int]:
    """The seqs of the prompts that this event sent to the model, expanded or refused."""
    if event["type"] == "expansion":
        return event["prompts"]
    if event["type"] == "message" and event["role"] == "user":
        return event["prompts"]
    return []
