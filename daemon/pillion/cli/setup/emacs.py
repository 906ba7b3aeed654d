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
# A token of Emacs Lisp: a comment, a string, a character, a symbol, or a lone bracket or quotation mark.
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
    if remove:  # Emacs may have come to prefer another init file since setup ran, so look in all of them.
        return Plan([step for file in _possible_init_files() for step in rewrite(file, strip=_BLOCK.strip, add=None)])
    file = _init_file()
    steps = rewrite(file, strip=_BLOCK.strip, add=_add)
    compiled = file.with_name(file.name.removesuffix(".el") + ".elc")
    notes = []
    if steps and compiled.exists():
        notes.append(f"Emacs loads {compiled} in place of {file.name}. Compile it again, or delete it.")
    return Plan(steps, notes)


def _config_folder() -> Path:
    return places.xdg_folder("XDG_CONFIG_HOME", ".config")


def _doom_files() -> list[Path]:
    folders = [os.environ.get("DOOMDIR"), _config_folder() / "doom", Path.home() / ".doom.d"]
    return [Path(folder).expanduser().absolute() / "config.el" for folder in folders if folder]


def _possible_init_files() -> list[Path]:
    """Every file that `_init_file` could choose. A file that links give several names is listed once."""
    classic = [Path.home() / name for name in (".emacs.el", ".emacs", ".emacs.d/init.el")]
    files = [*classic, _config_folder() / "emacs/init.el", *_doom_files()]
    by_real_path = {os.path.realpath(file): file for file in files}
    return list(by_real_path.values())


def _init_file() -> Path:
    """The init file that Emacs loads, chosen by the rules in its startup.el."""
    home = Path.home()
    folder = _config_folder() / "emacs"
    if (home / ".emacs").exists() or (home / ".emacs.d").exists() or not folder.exists():
        folder = home / ".emacs.d"
        for file in (home / ".emacs.el", home / ".emacs"):
            if file.is_file():
                return file
    if (folder / "bin/doom").exists():  # Doom Emacs never reads the init.el in its own folder.
        for file in _doom_files():
            if file.exists():
                return file
    return folder / "init.el"


def _add(text: str) -> str:
    _check_balance(text)
    package = _elisp_string(str(places.plugin("emacs")))
    loader = _LOADER.format(package=package, command=_elisp_string(places.command()))
    return _BLOCK.put(text or _FIRST_LINE, loader)


def _check_balance(text: str) -> None:
    """Refuse a file with unbalanced quotes or brackets, since Emacs would never reach a block at its end."""

    def error_at(offset: int, problem: str) -> UnusableFile:
        line = text.count("\n", 0, offset) + 1
        return UnusableFile(f"{problem}, at line {line}")

    open_brackets = []
    for token in _TOKEN.finditer(text):
        if token[0] == '"':
            raise error_at(token.start(), "a string is not closed")
        if token[0] in ("(", "["):
            open_brackets.append(token.start())
        elif token[0] in (")", "]"):
            if not open_brackets:
                raise error_at(token.start(), f"a `{token[0]}` closes nothing")
            open_brackets.pop()
    if open_brackets:
        raise error_at(open_brackets[0], "a list is not closed")


def _elisp_string(text: str) -> str:
    """Quote `text` as an Emacs Lisp string. The result is ASCII, since the init file may be in any encoding."""

    def escape(found: re.Match[str]) -> str:
        character = found[0]
        if character in '"\\':
            return f"\\{character}"
        return f"\\U{ord(character):08x}"

    return '"' + re.sub(r'["\\]|[^ -~]', escape, text) + '"'
