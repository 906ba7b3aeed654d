"""The surroundings of a client that connects to the daemon."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True, slots=True)
class Caller:
    """A client's folder and environment. The daemon serves many clients, so it uses these and never its own."""

    cwd: Path
    claude_folder: Path  # Claude Code's config folder, as the client's environment names it.
    search_path: str  # The client's PATH.
    environment: Mapping[str, str]
