"""What a client brings with it. The daemon's own environment is nobody's."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True, slots=True)
class Caller:
    cwd: Path
    claude_folder: Path
    search_path: str
    environment: Mapping[str, str]
