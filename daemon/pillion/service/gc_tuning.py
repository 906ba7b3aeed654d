"""Keeps the garbage collector's pauses short. With an SDK loaded, a full pass stops everything for 200 ms."""

import gc
import sys

_MODULES_IN_A_LIBRARY = 50  # This many new modules are taken to mean that a library has loaded.


class GcTuner:
    """Freezes the objects that survive the first full pass after a library has loaded.

    Nearly all of them live as long as the process, and later passes skip frozen objects.
    """

    def __init__(self) -> None:
        self._module_count = 0
        gc.callbacks.append(self._on_collection)

    def reconsider(self, _: object = None) -> None:
        """Unfreeze everything, because something large has ended and may have been frozen with the rest."""
        gc.unfreeze()
        self._module_count = 0

    def _on_collection(self, phase: str, info: dict[str, int]) -> None:
        is_end_of_full_pass = phase == "stop" and info["generation"] == 2
        if is_end_of_full_pass and len(sys.modules) >= self._module_count + _MODULES_IN_A_LIBRARY:
            self._module_count = len(sys.modules)
            gc.freeze()
