"""All the names by which a path reaches its file."""

import os
from pathlib import Path

from pillion.errors import PillionError

_MOST_LINKS = 40


def spellings(path: Path) -> list[Path]:
    """`path` as written, then after each symlink on the way is followed. The last is the real path."""
    if "\0" in str(path):
        raise PillionError("a path cannot hold a NUL character.")
    found = [os.path.normpath("/" + str(path).lstrip("/"))]
    real, rest = "/", list(reversed(path.parts[1:]))
    while rest:
        step = os.path.normpath(os.path.join(real, rest.pop()))
        try:
            target = Path(os.readlink(step))
        except OSError:
            real = step
            continue
        except ValueError:
            raise PillionError("the path is not valid Unicode.") from None
        if len(found) > _MOST_LINKS:
            raise PillionError(f"cannot resolve {path}: its symbolic links form a loop.")
        found.append(os.path.normpath(os.path.join(step, *reversed(rest))))
        if target.is_absolute():
            real = "/"
        rest += reversed(target.parts[target.is_absolute() :])
    if real == str(path) and len(found) == 1:
        return [path]
    return [Path(name) for name in dict.fromkeys(found) if name != real] + [Path(real)]


def real_path(path: Path) -> Path:
    return spellings(path)[-1]
