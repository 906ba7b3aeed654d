"""Emacs: a block in the init file that loads the package."""

import os
import re
from pathlib import Path

from pillion.cli.setup import places
from pillion.cli.setup.block import Block
from pillion.cli.setup.plan import Plan
from pillion.cli.setup.rewrite import UnusableFile, rewrite

_BLOCK = Block(";;", "emacs")
_FIRST_LINE = ";;; -*- lexical-binding: t -*-\n"
_LOADER = """\
(add-to-list 'load-path {package})
(when (and (>= emacs-major-version 29) (require 'pillion nil 'noerror))
  (when (equal pillion-command "pillion")
    (setq pillion-command {command}))
  (pillion-mode 1))
"""
_TOKEN = re.compile(
    r"""  ;[^\n]*
        | "(?:[^"\\]|\\.)*"
        | \?(?:\\(?:[ACHMSs]-|\^))*\\?.       # A character, such as ?( or ?\C-\"
        | (?:[^\s()\[\]";'`,\\]|\\.)+
        | [()\[\]"]
    """,
    re.DOTALL | re.VERBOSE,
)


def plan(remove: bool) -> Plan:
    if remove:  # Emacs may have come to prefer another file since.
        return Plan([step for file in _init_files() for step in rewrite(file, strip=_BLOCK.strip, add=None)])
    file = _init_file()
    compiled = file.with_name(file.name.removesuffix(".el") + ".elc")
    steps = rewrite(file, strip=_BLOCK.strip, add=_add)
    notes = [f"Emacs loads {compiled} in place of {file.name}. Compile it again, or delete it."]
    return Plan(steps, notes if steps and compiled.exists() else [])


def _config() -> Path:
    return places.xdg_folder("XDG_CONFIG_HOME", ".config")


def _doom_files() -> list[Path]:
    folders = [os.environ.get("DOOMDIR"), _config() / "doom", Path.home() / ".doom.d"]
    return [Path(folder).expanduser().absolute() / "config.el" for folder in folders if folder]


def _init_files() -> list[Path]:
    classic = [Path.home() / name for name in (".emacs.el", ".emacs", ".emacs.d/init.el")]
    return list(
        {os.path.realpath(file): file for file in [*classic, _config() / "emacs/init.el", *_doom_files()]}.values()
    )


def _init_file() -> Path:
    """The choice that startup.el makes."""
    home, folder = Path.home(), _config() / "emacs"
    if (home / ".emacs").exists() or (home / ".emacs.d").exists() or not folder.exists():
        folder = home / ".emacs.d"
        for file in (home / ".emacs.el", home / ".emacs"):
            if file.is_file():
                return file
    if (folder / "bin/doom").exists():  # Doom never reads the init.el beside it.
        return next((file for file in _doom_files() if file.exists()), folder / "init.el")
    return folder / "init.el"


def _add(text: str) -> str:
    _check_balance(text)
    package = _elisp(str(places.plugin("emacs")))
    return _BLOCK.put(text or _FIRST_LINE, _LOADER.format(package=package, command=_elisp(places.command())))


def _check_balance(text: str) -> None:
    """Emacs would never get as far as a block that follows an open string or list."""

    def fault(at: int, what: str) -> UnusableFile:
        return UnusableFile(f"{what}, at line {text.count(chr(10), 0, at) + 1}")

    opened = []
    for token in _TOKEN.finditer(text):
        if token[0] == '"':
            raise fault(token.start(), "a string is not closed")
        if token[0] in ("(", "["):
            opened.append(token.start())
        elif token[0] in (")", "]"):
            if not opened:
                raise fault(token.start(), f"a `{token[0]}` closes nothing")
            opened.pop()
    if opened:
        raise fault(opened[0], "a list is not closed")


def _elisp(text: str) -> str:
    """In ASCII, since the init file may be in any encoding."""

    def escape(found: re.Match[str]) -> str:
        return f"\\{found[0]}" if found[0] in '"\\' else f"\\U{ord(found[0]):08x}"

    return '"' + re.sub(r'["\\]|[^ -~]', escape, text) + '"'
