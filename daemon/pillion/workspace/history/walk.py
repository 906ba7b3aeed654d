"""Listing a folder's files where git cannot."""

import os
from pathlib import Path

from pillion.policy.paths.rules import ReadRule, deciding_rule, parse_read_rules

_NEVER = frozenset((".git", ".hg", ".svn", "node_modules", ".venv", "__pycache__"))
MAX_FILES = 300_000


def walk(root: Path) -> set[str]:
    """Every file that no `.gitignore` on the way leaves out."""
    found: set[str] = set()
    waiting: list[tuple[str, list[tuple[str, tuple[ReadRule, ...]]]]] = [("", [])]
    while waiting and len(found) < MAX_FILES:
        folder, ignores = waiting.pop()
        try:
            entries = list(os.scandir(root / folder))
            if any(entry.name == ".gitignore" and entry.is_file() for entry in entries):
                ignores = [*ignores, (folder, _rules(root / folder / ".gitignore"))]
        except OSError:
            continue
        for entry in entries:
            is_folder = entry.is_dir(follow_symlinks=False)
            name = folder + entry.name + "/" * is_folder
            if entry.name in _NEVER or any(deciding_rule(rules, name[len(at) :]) for at, rules in ignores):
                continue
            if is_folder:
                waiting.append((name, ignores))
            else:
                found.add(name)
    return found


def _rules(file: Path) -> tuple[ReadRule, ...]:
    lines = (line.strip() for line in file.read_text(errors="replace").splitlines())
    return parse_read_rules(f"Read({'**' if line == '*' else line})" for line in lines if line and line[0] != "#")
