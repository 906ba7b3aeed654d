"""Where this Pillion's own parts are, and where editors keep their files."""

import os
import shutil
import sys
from pathlib import Path

import pillion
from pillion.errors import PillionError

_PACKAGE = Path(pillion.__file__).parent


def command() -> str:
    """This `pillion`, in full: an editor's PATH is often not that of the shell which ran setup."""
    for program in (sys.argv[0], os.path.join(os.path.dirname(sys.executable), "pillion"), shutil.which("pillion")):
        if program and os.path.basename(program) == "pillion" and os.path.isfile(program):
            return os.path.abspath(program)
    raise PillionError("cannot find the `pillion` program for the editor to run. Put it on PATH, and try again.")


def shipped(name: str) -> Path | None:
    """One of the editors' files, in the wheel or else in the checkout of an editable install."""
    places = (folder / "extension" / name for folder in (_PACKAGE, _PACKAGE.parent.parent))
    return next((place for place in places if place.exists()), None)


def plugin(name: str) -> Path:
    if not (found := shipped(name)):
        raise PillionError(f"extension/{name} is missing from {_PACKAGE}. Install Pillion again.")
    return found


def xdg_folder(variable: str, default: str) -> Path:
    folder = os.environ.get(variable, "")
    return Path(folder) if os.path.isabs(folder) else Path.home() / default
