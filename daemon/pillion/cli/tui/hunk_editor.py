"""Changing a proposed hunk in the user's `$EDITOR`."""

import os
import shutil
import subprocess
import tempfile
from pathlib import Path

from pillion.cli.tui.hunks import Report
from pillion.client.connection import DaemonConnection
from pillion.errors import PillionError
from pillion.text.content import well_formed


def edit_hunk(link: DaemonConnection, review: Report, hunk: Report) -> Report:
    """The review after the edit. If the edit cannot be taken, its file is kept and named."""
    if not hunk["editable"]:
        raise PillionError("Only proposed text can be edited.")
    editor = os.environ.get("VISUAL") or os.environ.get("EDITOR") or "vi"
    file = Path(tempfile.mkdtemp(prefix="pillion-"), f"hunk{Path(review['path']).suffix}")
    file.write_bytes(before := well_formed("".join(f"{line}\n" for line in hunk["new"])).encode())
    status = subprocess.run(["sh", "-c", f'{editor} "$1"', "sh", file]).returncode
    after = file.read_bytes() if file.exists() else before
    try:
        if status:
            raise PillionError(f"`{editor}` ended with status {status}, so the hunk is as it was.")
        edited: Report = link.call(
            "reviews/edit", id=review["id"], hunk=hunk["index"], text=after.decode(errors="replace")
        )
    except PillionError as error:
        if after != before:
            raise PillionError(f"{error} Your text is in {file}.") from None
        shutil.rmtree(file.parent)
        raise
    shutil.rmtree(file.parent)
    return edited
