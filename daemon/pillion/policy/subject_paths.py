"""The files that a call's subject names: a guess at what a program reads when its arguments are not understood."""

import os
import re
from collections.abc import Collection, Iterator
from pathlib import Path

from pillion.policy.shell.script import Script
from pillion.policy.shell.words import Word, expand

_PIECE = re.compile(r"[^\s'\"`<>|;&=:,@(){}]+")  # For a name inside a word, as in HEAD:.env or open('.env').
_HERE = re.compile(r"\$(?:PWD\b|\{PWD\}|\(pwd\))")


def named_files(subject: str, folders: Collection[Path], *, is_command: bool) -> Iterator[Path]:
    """From each of the `folders` that the call may have begun in. Guessing too many is the safe mistake."""
    subject = subject.encode(errors="replace").decode().replace("\0", " ")
    for start in folders:
        yield from _in_word(Word(subject), start)
        for step in Script(subject, start).steps if is_command else ():
            for word in (*step.words, *step.inputs, *step.outputs):
                for folder in step.folders:
                    yield from _in_word(word, folder or start)


def _in_word(word: Word, folder: Path) -> Iterator[Path]:
    for one in expand(word, folder):
        text = _HERE.sub(".", one.text)
        for name in dict.fromkeys([text, *_PIECE.findall(text)]):
            path = folder / os.path.expanduser(name)
            is_like_a_file = len(name) < 256 and ("." in name or "/" in name)  # It may have been deleted since.
            if is_like_a_file or os.path.lexists(path):
                yield path
