"""Earlier prompts, in a file that only this user can read."""

import contextlib
import json
import os
from collections.abc import Iterator

from prompt_toolkit.history import History

from pillion import home

_TAIL_SIZE = 1 << 20  # How many bytes are read from the end of the file.
_MAX_LENGTH = 20_000


class PromptHistory(History):
    """The prompts that the up and down keys recall. The file has one JSON string on each line."""

    def __init__(self) -> None:
        super().__init__()
        self._path = os.path.join(home.state_folder(), "history.jsonl")

    def load_history_strings(self) -> Iterator[str]:
        with contextlib.suppress(OSError), open(self._path, "rb") as file:
            file.seek(max(os.fstat(file.fileno()).st_size - _TAIL_SIZE, 0))
            for line in reversed(file.readlines()):
                with contextlib.suppress(ValueError):  # The oldest line that was read may lack its start.
                    text = json.loads(line)
                    if isinstance(text, str):
                        yield text

    def store_string(self, string: str) -> None:
        if len(string) > _MAX_LENGTH:
            return
        with contextlib.suppress(OSError):  # A full disk must not keep the prompt from being sent.
            descriptor = os.open(self._path, os.O_WRONLY | os.O_APPEND | os.O_CREAT, 0o600)
            with open(descriptor, "wb", buffering=0) as file:
                file.write(json.dumps(string).encode() + b"\n")
