"""File URIs. The shim reads them too, so this imports next to nothing."""

import os


def file_name(uri: str) -> str | None:
    """The path that a URI names. Some editors leave `#` and `?` unescaped, so it is not parsed as a URL."""
    for opening in ("file:///", "file://localhost/", "file:/"):
        if uri.startswith(opening) and not uri.startswith("/", len(opening)) and len(uri) > len(opening):
            return os.path.join("/", _unquoted(uri[len(opening) :]))
    return "/" if uri == "file:///" else None


def link_target(uri: str) -> str | None:
    """The file that a URI leads to now, if a symbolic link is on the way."""
    if (name := file_name(uri)) is None:
        return None
    try:
        target = os.path.realpath(name)
    except (OSError, ValueError):
        return None
    return None if target == name else target


def _unquoted(text: str) -> str:
    from urllib.parse import unquote  # The editor does not wait for this import, as it does for those at the top.

    return unquote(text, errors="surrogateescape")
