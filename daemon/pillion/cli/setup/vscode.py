"""VS Code and its kin: the editor's own command line installs the extension."""

import os
import shutil
import subprocess
import sys
import tempfile
import zipfile
from dataclasses import dataclass
from pathlib import Path

from pillion.cli.setup import places
from pillion.cli.setup.plan import Plan
from pillion.errors import PillionError
from pillion.output import say

_EDITORS = ("code", "code-server", "codium", "cursor")
# On a Mac these commands are not on PATH until the user puts them there.
_BUNDLES = {"code": "Visual Studio Code.app", "codium": "VSCodium.app", "cursor": "Cursor.app"}
APPLICATION_FOLDERS = ("/Applications", "~/Applications")
_ID = "pillion.pillion"
_TIMEOUT = 600


@dataclass(frozen=True, slots=True)
class _Install:
    editors: list[str]
    source: Path  # The .vsix, or the script that packs one.
    command: str

    def check(self) -> None:
        """The packing script and the editors say for themselves what they lack."""

    def apply(self) -> None:
        with tempfile.TemporaryDirectory(prefix="pillion-") as folder:
            vsix = Path(folder, "pillion.vsix")
            if self.source.suffix == ".vsix":
                shutil.copyfile(self.source, vsix)
            else:
                _run("build the VS Code extension", sys.executable, str(self.source), str(vsix))
            with zipfile.ZipFile(vsix, "a") as archive:
                archive.writestr("extension/command.txt", self.command)
            faults = []
            for editor in self.editors:  # One broken editor does not keep it from the others.
                try:
                    _run(f"install the extension in {editor}", editor, "--install-extension", str(vsix), "--force")
                except PillionError as error:
                    faults.append(str(error))
                else:
                    self._tell("Installed", editor)
            if faults:
                raise PillionError("\n".join(faults))

    def show(self, *, done: bool) -> None:
        for editor in () if done else self.editors:
            self._tell("Would install", editor)
        say(f"The extension runs {self.command}.")

    def _tell(self, verb: str, editor: str) -> None:
        say(("bold", f"{verb} the extension {_ID}"), f" in {editor}")


@dataclass(frozen=True, slots=True)
class _Uninstall:
    editor: str

    def check(self) -> None:
        """The editor has just listed the extension, and nothing more can be known."""

    def apply(self) -> None:
        _run(f"uninstall the extension from {self.editor}", self.editor, "--uninstall-extension", _ID)

    def show(self, *, done: bool) -> None:
        say(("bold", f"{'Uninstalled' if done else 'Would uninstall'} the extension {_ID}"), f" from {self.editor}")


def plan(remove: bool) -> Plan:
    found = {Path(program).resolve(): program for name in _EDITORS if (program := _find(name))}
    if not (editors := list(found.values())):
        raise PillionError(
            "none of `code`, `code-server`, `codium` and `cursor` is on PATH.\n"
            "Run this in the editor's own terminal, or use its \"Shell Command: Install 'code' command in PATH\"."
        )
    if remove:
        return Plan([_Uninstall(editor) for editor in editors if _has_extension(editor)])
    if not (source := places.shipped("pillion.vsix") or places.shipped("vscode/pack.py")):
        raise PillionError(
            "this Pillion has no VS Code extension, because Node.js was missing when it was built.\n"
            "Install Node.js, install Pillion again (with `--no-cache-dir`), and run this again."
        )
    return Plan([_Install(editors, source, places.command())])


def _find(name: str) -> str | None:
    if program := shutil.which(name):
        return program
    if name not in _BUNDLES:
        return None
    folders = [f"{os.path.expanduser(top)}/{_BUNDLES[name]}/Contents/Resources/app/bin" for top in APPLICATION_FOLDERS]
    return shutil.which(name, path=os.pathsep.join(folders))


def _has_extension(editor: str) -> bool:
    return _ID in _run(f"list the extensions of {editor}", editor, "--list-extensions").lower().split()


def _run(purpose: str, *command: str) -> str:
    try:
        done = subprocess.run(
            command, stdin=subprocess.DEVNULL, capture_output=True, errors="replace", timeout=_TIMEOUT
        )
    except subprocess.TimeoutExpired:
        raise PillionError(f"cannot {purpose}: no answer in {_TIMEOUT // 60} minutes.") from None
    except OSError as error:
        raise PillionError(f"cannot {purpose}: {error.strerror}.") from error
    if done.returncode:
        last_words = (done.stderr.strip() or done.stdout.strip()).splitlines()[-5:]
        raise PillionError(f"cannot {purpose}: " + ("\n".join(last_words) or f"exit status {done.returncode}."))
    return done.stdout
