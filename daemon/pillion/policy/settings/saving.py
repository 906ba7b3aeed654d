"""Adding allow rules to a settings file, with every other byte left as it was."""

import json
import os
import threading
from collections.abc import Sequence
from pathlib import Path

from pillion.errors import PillionError
from pillion.files import write_atomically
from pillion.policy.settings.files import Settings
from pillion.text.jsonc_edit import with_list_item

_SAVE_LOCK = threading.Lock()


def save_allow_rules(file: Path, rules: Sequence[str]) -> None:
    """Add the rules that `file` does not have yet. The file keeps its encoding, and a symlink to it stays a symlink."""
    real = Path(os.path.realpath(file))
    try:
        with _SAVE_LOCK:
            data = real.read_bytes() if real.exists() else b""
            already_allowed = Settings.parse(str(file), data).allow
            encoding = json.detect_encoding(data)
            # Bytes that are not valid in the encoding must be written back as they were.
            errors = "surrogateescape" if encoding.startswith("utf-8") else "surrogatepass"
            text = data.decode(encoding, errors)
            for rule in dict.fromkeys(rules):
                if rule not in already_allowed:
                    text = with_list_item(text, ("permissions", "allow"), rule)
            data = text.encode(encoding, errors)
            if not set(rules) <= set(Settings.parse(str(file), data).allow):
                raise PillionError(f"cannot add a rule to {file}: `allow` must be one list of rules.")
            real.parent.mkdir(0o700, parents=True, exist_ok=True)
            write_atomically(real, data)
    except OSError as error:
        raise PillionError(f"cannot save the rule to {file}: {str(error.strerror).lower()}.") from None
