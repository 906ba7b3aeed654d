"""A guess at the files that a call reads, from the names in its subject, for when its arguments are not understood.

A call's subject is the one line that describes it, such as its command or its path.
"""

import os
import re
from collections.abc import Collection, Iterator
from pathlib import Path

from pillion.policy.shell.script import Script
from pillion.policy.shell.words import Word, expand

_EMBEDDED_NAME = re.compile(r"[^\s'\"`<>|;&=:,@(){}]+")  # For a name inside a word, as in HEAD:.env or open('.env').
_CURRENT_FOLDER = re.compile(r"\$(?:PWD\b|\{PWD\}|\(pwd\))")


def named_files(subject: str, folders: Collection[Path], *, is_command: bool) -> Iterator[Path]:
    """The paths that `subject` may name, from each of the `folders` that the call may have started in.

    Guessing too many is the safe mistake.
    """
    subject = subject.encode(errors="replace").decode().replace("\0", " ")
    for start in folders:
        yield from _paths_in_word(Word(subject), start)
        if not is_command:
            continue
        for step in Script(subject, start).steps:
            for word in (*step.words, *step.inputs, *step.outputs):
                for folder in step.folders:
                    yield from _paths_in_word(word, folder or start)


def _paths_in_word(word: Word, folder: Path) -> Iterator[Path]:
    for expanded in expand(word, folder):
        text = _CURRENT_FOLDER.sub(".", expanded.text)
        for name in dict.fromkeys([text, *_EMBEDDED_NAME.findall(text)]):
            path = folder / os.path.expanduser(name)
            # A name that looks like a file's counts even if it is missing, since the file may have been deleted.
            looks_like_file = len(name) < 256 and ("." in name or "/" in name)
            if looks_like_file or os.path.lexists(path):
                yield path
