"""Turns a server's answer into a tool result. Content that the server attributes to a file must pass the gate."""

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
    """Every file that a server might take `uri` to name.

    Servers are lax: they accept plain paths, `file://.env` and `file://~/.ssh`.
    """
    if not uri or _OTHER_SCHEME.match(uri):
        return []
    rest = re.sub(r"(?i)^file:(//)?", "", uri)
    names = [rest]
    if uri[5:7] == "//":  # In `file://host/path`, the first part may be a host.
        names += re.findall(r"^[^/]+(/.*)", rest)
    names += [re.split(r"[?#]", name)[0] for name in names]
    names += [unquote(name, errors="surrogateescape") for name in names]
    return list(dict.fromkeys(view.root / os.path.expanduser(name.replace("\0", "")) for name in names))


def is_withheld(view: AgentView, uri: str) -> bool:
    """Whether Read rules deny any file that `uri` might name."""
    paths = _paths_of(view, uri)
    return bool(paths) and view.readable(paths, "MCP resource") != paths


def result_of(view: AgentView, pieces: Sequence[Piece], *, is_error: bool = False) -> Result:
    texts: list[str] = []
    media: list[Block] = []
    paths: list[Path] = []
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
            texts.append(f"[{count(_decoded_size(piece), 'byte')} of {piece.kind or 'data'} left out.]")
    text = "\n".join(texts)
    if is_error:
        first_line = text.strip().partition("\n")[0]
        summary = first_line[:_MAX_SUMMARY_LENGTH]
    else:
        summary = count(len(text.splitlines()), "line")
    return Result(text, summary, is_error, tuple(media), all_names(paths))


def _media(piece: Piece) -> Block | None:
    """A content block for an image or a PDF, or None for any other data.

    The type is taken from the bytes and not from the server's label, since one block that the API refuses would fail
    every later request.
    """
    with contextlib.suppress(ValueError):
        if _decoded_size(piece) <= _MAX_MEDIA_BYTES:
            data = base64.b64decode(piece.base64)
            is_other_riff = data.startswith(b"RIFF") and data[8:12] != b"WEBP"
            return None if is_other_riff else media_block(data)
    return None


def _decoded_size(piece: Piece) -> int:
    return len(piece.base64) * 3 // 4
