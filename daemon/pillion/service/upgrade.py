"""Decides whether the daemon can make way for a newer version without interrupting anyone."""

from pillion.workspace.registry import Registry
from pillion.workspace.review.model import Kind


def why_busy(registry: Registry) -> str | None:
    """The reason that the daemon cannot exit now, or None if it can.

    Editors reconnect by themselves, and stored reviews carry over. Agents and all other reviews would be cut short.
    """
    for workspace in registry:
        if any(review.kind is Kind.PROPOSED or review.is_private for review in workspace.reviews):
            return f"a review in {workspace.root} waits for an answer"
        if workspace.agents or workspace.capture.is_active:
            return f"an agent is at work in {workspace.root}"
    return None
