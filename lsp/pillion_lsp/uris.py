"""File URIs. The shim reads them too, so this module imports only `os` at start-up."""

import os


def file_name(uri: str) -> str | None:
    """The path that a URI names. Some editors leave `#` and `?` unescaped, so it is not parsed as a URL."""
    for prefix in ("file:///", "file://localhost/", "file:/"):
        if uri.startswith(prefix) and not uri.startswith("/", len(prefix)) and len(uri) > len(prefix):
            return os.path.join("/", _unquoted(uri[len(prefix) :]))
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
