"""Finding which workspace a folder belongs to."""

from collections.abc import Iterable
from pathlib import Path

from pillion.errors import PillionError
from pillion.policy.paths.identity import real_path


def find_root(folder: Path, open_roots: Iterable[Path] = ()) -> Path:
    """The git top level, else the nearest of `open_roots` that holds the folder, else the folder itself."""
    folder = real_path(folder)
    try:
        if not folder.is_dir():
            problem = "is not a folder" if folder.exists() else "does not exist"
            raise PillionError(f"{folder} {problem}.")
        upwards = (folder, *folder.parents)
        for candidate in upwards:
            if (candidate / ".git").exists():
                return candidate
    except OSError as error:
        raise PillionError(f"cannot open {folder}: {error.strerror}.") from None
    known = set(open_roots)
    return next((candidate for candidate in upwards if candidate in known), folder)
