"""A server's answer as a result. What it says is from a file passes the gate."""

import base64
import contextlib
from collections.abc import Sequence
from pathlib import Path
from urllib.parse import unquote, urlsplit

from pillion.agent.servers.offer import Piece
from pillion.agent.tools.base import Block, Result
from pillion.agent.tools.reading import media_block
from pillion.limits import MB
from pillion.text.display import count
from pillion.workspace.view import AgentView

_LARGEST_MEDIA = 3 * MB
_MOST_MEDIA = 5
_LONGEST_SUMMARY = 200


def path_of(view: AgentView, uri: str) -> Path | None:
    if not uri.lower().startswith("file:"):
        return None
    with contextlib.suppress(ValueError):
        parts = urlsplit(uri)
        # `file://.env` is how people write a relative path, though it names a host.
        name = parts.path if parts.netloc in ("", "localhost") else f"{parts.netloc}{parts.path}"
        return view.root / unquote(name, errors="surrogateescape").replace("\0", "")
    return None


def is_withheld(view: AgentView, uri: str) -> bool:
    return bool((path := path_of(view, uri)) and not view.readable([path], "MCP resource"))


def result_of(view: AgentView, pieces: Sequence[Piece], *, is_error: bool = False) -> Result:
    texts, media, paths = list[str](), list[Block](), list[Path]()
    for piece in pieces:
        if is_withheld(view, piece.uri):
            texts.append("[A file was withheld.]")
            continue
        paths += filter(None, [path_of(view, piece.uri)])
        if not piece.base64:
            texts.append(piece.text)
        elif len(media) < _MOST_MEDIA and (block := _media(piece)):
            media.append(block)
        else:
            texts.append(f"[{count(len(piece.base64) * 3 // 4, 'byte')} of {piece.kind or 'data'} left out.]")
    text = "\n".join(texts)
    summary = text.strip().partition("\n")[0][:_LONGEST_SUMMARY] if is_error else count(len(text.splitlines()), "line")
    return Result(text, summary, is_error, tuple(media), tuple(paths))


def _media(piece: Piece) -> Block | None:
    """One block that the API refuses would fail every later request, so the bytes are believed, and not the label."""
    with contextlib.suppress(ValueError):
        if len(piece.base64) * 3 // 4 <= _LARGEST_MEDIA:
            data = base64.b64decode(piece.base64)
            is_other_riff = data.startswith(b"RIFF") and data[8:12] != b"WEBP"
            return None if is_other_riff else media_block(data)
    return None
