"""Keeping the garbage collector's pauses short. With an SDK loaded, a full pass stops everything for 200 ms."""

import gc
import sys

_A_LIBRARY = 50  # Modules.


class GcTuner:
    """Sets aside what survives the first full pass after a library has loaded, since nearly all of it is for good."""

    def __init__(self) -> None:
        self._modules = 0
        gc.callbacks.append(self._passed)

    def reconsider(self, _: object = None) -> None:
        """Something large has ended, which may have been set aside with the rest."""
        gc.unfreeze()
        self._modules = 0

    def _passed(self, phase: str, facts: dict[str, int]) -> None:
        if phase == "stop" and facts["generation"] == 2 and len(sys.modules) >= self._modules + _A_LIBRARY:
            self._modules = len(sys.modules)
            gc.freeze()
