"""The files through which Gemini CLI finds an IDE."""

import contextlib
import json
import os
import re
from pathlib import Path

from pillion import home
from pillion.errors import PillionError
from pillion.files import holds, write_atomically
from pillion_bridge.claude.locks import is_running

_IDE = {"name": "pillion", "displayName": "Pillion"}
_NAME = re.compile(r"gemini-ide-server-(?P<pid>\d{1,9})-\d+\.json")


def temporary_folder() -> Path:
    """The temporary folder that Node would choose in this process's environment."""
    for variable in ("TMPDIR", "TMP", "TEMP"):
        if folder := os.environ.get(variable):
            return Path(folder).absolute()
    return Path("/tmp")


def publish(temporary: Path, root: Path, port: int, token: str) -> Path:
    """Write a workspace's discovery file under a temporary folder, unless it is already right. Return its path."""
    if os.pathsep in str(root):
        raise PillionError(f"Gemini CLI cannot connect in {root}: it reads `{os.pathsep}` as the end of a path.")
    folder = _folder(temporary)
    file = folder / f"gemini-ide-server-{os.getpid()}-{port}.json"
    if folder.is_symlink():
        raise PillionError(f"{folder} is a symbolic link, which Gemini CLI does not follow. Remove it.")
    home.make_private(str(folder))
    content = json.dumps({"port": port, "workspacePath": str(root), "authToken": token, "ideInfo": _IDE}).encode()
    if holds(file, content):
        return file
    try:
        write_atomically(file, content, mode=0o600)
    except OSError as error:
        raise PillionError(f"cannot write the discovery file {file}: {error.strerror}.") from None
    return file


def sweep(temporary: Path) -> None:
    """Remove the discovery files of Pillion daemons that crashed. Gemini CLI never removes any."""
    for file in _folder(temporary).glob("gemini-ide-server-*.json"):
        match = _NAME.fullmatch(file.name)
        if match and not is_running(int(match["pid"])):
            with contextlib.suppress(OSError, ValueError, AttributeError):
                if file.is_file() and json.loads(file.read_bytes()).get("ideInfo") == _IDE:
                    file.unlink()


def _folder(temporary: Path) -> Path:
    return temporary / f"gemini-ide-{os.getuid()}"
