"""Detects a jump of the wall clock, so that sessions are not deleted for an age that they do not have."""

import time

# A clock that goes on while the machine sleeps. macOS has no CLOCK_BOOTTIME, but its CLOCK_MONOTONIC does that.
_UPTIME_CLOCK = getattr(time, "CLOCK_BOOTTIME", time.CLOCK_MONOTONIC)
_TOLERANCE_SECONDS = 86400.0


def _booted_at() -> float:
    return time.time() - time.clock_gettime(_UPTIME_CLOCK)


class Clock:
    """Remembers when the machine booted by the wall clock. That moment moves only if the clock is set."""

    def __init__(self) -> None:
        self._booted_at = _booted_at()

    @property
    def has_jumped(self) -> bool:
        return abs(_booted_at() - self._booted_at) > _TOLERANCE_SECONDS
