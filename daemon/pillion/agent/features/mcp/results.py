"""A server's answer as a result. What it says is from a file passes the gate."""

import base64
import contextlib
import os
import re
from collections.abc import Sequence
from pathlib import Path
from urllib.parse import unquote

from pillion.agent.features.mcp.catalog import Piece
from pillion.agent.model.reply import Block
from pillion.agent.tools.base import Result
from pillion.agent.tools.read import media_block
from pillion.limits import MB
from pillion.sessions.sources import all_names
from pillion.text.display import count
from pillion.workspace.view import AgentView

_MAX_MEDIA_BYTES = 3 * MB
_MAX_MEDIA = 5
_OTHER_SCHEME = re.compile(r"(?!file:)[a-z][a-z0-9+.-]*:", re.IGNORECASE)
_MAX_SUMMARY_LENGTH = 200


def _paths_of(view: AgentView, uri: str) -> list[Path]:
    """Each file that a server might take it to name. They accept plain paths, `file://.env` and `file://~/.ssh`."""
    if not uri or _OTHER_SCHEME.match(uri):
        return []
    rest = re.sub(r"(?i)^file:(//)?", "", uri)
    names = [rest, *re.findall(r"^[^/]+(/.*)", rest if uri[5:7] == "//" else "")]  # Without a host.
    names += [re.split(r"[?#]", name)[0] for name in names]
    names += [unquote(name, errors="surrogateescape") for name in names]
    return list(dict.fromkeys(view.root / os.path.expanduser(name.replace("\0", "")) for name in names))


def is_withheld(view: AgentView, uri: str) -> bool:
    return bool(paths := _paths_of(view, uri)) and view.readable(paths, "MCP resource") != paths


def result_of(view: AgentView, pieces: Sequence[Piece], *, is_error: bool = False) -> Result:
    texts, media, paths = list[str](), list[Block](), list[Path]()
    for piece in pieces:
        if is_withheld(view, piece.uri):
            texts.append("[A file was withheld.]")
            continue
        paths += filter(os.path.isfile, _paths_of(view, piece.uri))
        if not piece.base64:
            texts.append(piece.text)
        elif len(media) < _MAX_MEDIA and (block := _media(piece)):
            media.append(block)
        else:
            texts.append(f"[{count(len(piece.base64) * 3 // 4, 'byte')} of {piece.kind or 'data'} left out.]")
    text = "\n".join(texts)
    summary = (
        text.strip().partition("\n")[0][:_MAX_SUMMARY_LENGTH] if is_error else count(len(text.splitlines()), "line")
    )
    return Result(text, summary, is_error, tuple(media), all_names(paths))


def _media(piece: Piece) -> Block | None:
    """One block that the API refuses would fail every later request, so the bytes are believed, and not the label."""
    with contextlib.suppress(ValueError):
        if len(piece.base64) * 3 // 4 <= _MAX_MEDIA_BYTES:
            data = base64.b64decode(piece.base64)
            is_other_riff = data.startswith(b"RIFF") and data[8:12] != b"WEBP"
            return None if is_other_riff else media_block(data)
    return None
