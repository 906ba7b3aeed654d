"""Whether the wall clock can be believed, before anything is deleted for its age."""

import time

_COUNTS_SLEEP = getattr(time, "CLOCK_BOOTTIME", time.CLOCK_MONOTONIC)  # On macOS, the second one does.
_SLACK = 86400.0


def _booted_at() -> float:
    return time.time() - time.clock_gettime(_COUNTS_SLEEP)


class Clock:
    def __init__(self) -> None:
        self._booted_at = _booted_at()

    @property
    def has_jumped(self) -> bool:
        return abs(_booted_at() - self._booted_at) > _SLACK
