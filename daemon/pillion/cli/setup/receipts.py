"""Records of what each file held before setup changed it, so that `--remove` can put back the very same bytes."""

import hashlib
import os
from pathlib import Path

from pydantic import BaseModel, ConfigDict, ValidationError

from pillion import home
from pillion.files import write_atomically


class Receipt(BaseModel):
    """What setup found in one file, and what it left there."""

    model_config = ConfigDict(ser_json_bytes="base64", val_json_bytes="base64")

    original: bytes | None  # None if there was no file.
    written: str  # The digest of what setup left there.
    folders: list[Path]  # The folders that setup created for the file, innermost first.


def digest(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()


def _receipt_file(path: Path) -> Path:
    return Path(home.state_folder(), "setup", f"{digest(os.fsencode(path))[:24]}.json")


def find(path: Path) -> Receipt | None:
    try:
        return Receipt.model_validate_json(_receipt_file(path).read_bytes())
    except (OSError, ValidationError):
        return None  # Without a receipt, setup can still recognise its own lines.


def keep(path: Path, receipt: Receipt) -> None:
    home.make_private(home.state_folder())
    home.make_private(str(_receipt_file(path).parent))
    write_atomically(_receipt_file(path), receipt.model_dump_json().encode(), mode=0o600)


def drop(path: Path) -> None:
    _receipt_file(path).unlink(missing_ok=True)
