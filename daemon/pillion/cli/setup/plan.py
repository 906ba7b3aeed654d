"""What setting up an editor takes, worked out in full before anything is changed."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol


class Step(Protocol):
    def check(self) -> None:
        """Raise PillionError if the step is bound to fail."""

    def apply(self) -> None: ...

    def show(self, *, done: bool) -> None:
        """Say what the step did, or would do."""


@dataclass(frozen=True, slots=True)
class Plan:
    steps: Sequence[Step]
    notes: Sequence[str] = ()  # What setup cannot see to, and the user should know.
