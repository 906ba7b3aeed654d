"""The state that lasts for one turn, and is never stored."""

import contextlib
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path

from pillion.sessions.options import Options


class Turn:
    """How the current turn runs. Between turns, the last one stays in place."""

    def __init__(self, options: Options, environment: Mapping[str, str]) -> None:
        self.options = options
        self.environment = environment  # The client's. That of the `ToolContext` has the settings' `env` too.
        self._model: str | None = None
        self._halt_reason: str | None = None
        self._skill_paths: tuple[Path, ...] = ()
        self._brief_paths: tuple[Path, ...] = ()

    @property
    def model(self) -> str | None:
        """The model that takes the place of the session's, if there is one."""
        return self._model

    def use_model(self, model: str) -> None:
        self._model = model

    @property
    def halt_reason(self) -> str | None:
        return self._halt_reason

    def halt(self, reason: str, *, override: bool = False) -> None:
        """End the turn before its next call or request. The first reason stands, unless a later one overrides it."""
        if override or not self._halt_reason:
            self._halt_reason = reason

    @property
    def skill_paths(self) -> tuple[Path, ...]:
        """The files that the skill used last quotes: its own file, and those behind its commands' output."""
        return self._skill_paths

    def reset_skill_paths(self, paths: Iterable[Path] = ()) -> None:
        self._skill_paths = tuple(paths)

    def add_skill_paths(self, paths: Iterable[Path]) -> None:
        self._skill_paths += tuple(paths)

    @property
    def brief_paths(self) -> tuple[Path, ...]:
        """The files that a skill quotes, while that skill is being handed to a subagent."""
        return self._brief_paths

    @contextlib.contextmanager
    def delegating_skill(self) -> Iterator[None]:
        self._brief_paths = self._skill_paths
        try:
            yield
        finally:
            self._brief_paths = ()
