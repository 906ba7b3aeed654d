"""What setting up an editor takes, worked out in full before anything is changed."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol


class Step(Protocol):
    """One change that setup makes. Every step of a plan is checked before the first is applied."""

    def check(self) -> None:
        """Raise PillionError if the step is bound to fail."""

    def apply(self) -> None: ...

    def show(self, *, done: bool) -> None:
        """Say what the step did, or would do."""


@dataclass(frozen=True, slots=True)
class Plan:
    """The steps that set up one target, or undo that. A plan without steps means that there is nothing to do."""

    steps: Sequence[Step]
    notes: Sequence[str] = ()  # Warnings about what the user must still do.
