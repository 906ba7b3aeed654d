"""URLs, proxies and certificates for the agent's HTTP requests.

Proxies and certificates come from a session's environment, never from the daemon's own.
"""

import functools
import ssl
from collections.abc import Mapping
from typing import TYPE_CHECKING
from urllib.parse import SplitResult, urlsplit

from pillion.errors import PillionError

if TYPE_CHECKING:
    import httpx2


def parse_url(text: str, name: str) -> SplitResult:
    """Split a configured URL. `name` is what an error calls it, since the URL itself may hold a password."""
    try:
        url = urlsplit(text)
        if url.hostname and url.port != 0:
            return url
    except ValueError:
        pass
    raise PillionError(f"{name} is not a URL such as https://example.com:8080. Correct it, or unset it.")


def proxy_for(url: SplitResult, environment: Mapping[str, str]) -> str | None:
    """The proxy that the usual variables (HTTPS_PROXY, NO_PROXY and so on) name for `url`, if any."""

    def setting(name: str) -> str:
        return environment.get(name.lower()) or environment.get(name, "")

    for entry in setting("NO_PROXY").lower().replace(",", " ").split():
        suffix = "." + entry.lstrip("*.")
        if entry == "*" or f".{url.hostname}".endswith(suffix) or f".{url.hostname}:{url.port}".endswith(suffix):
            return None
    for name in (f"{url.scheme.upper()}_PROXY", "ALL_PROXY"):
        if proxy := setting(name):
            return parse_url(proxy if "://" in proxy else f"http://{proxy}", name).geturl()
    return None


@functools.lru_cache(maxsize=4)
def certificates(file: str | None, folder: str | None) -> ssl.SSLContext:
    """A TLS context that trusts the given certificates, or else the default ones. Loading them blocks."""
    import httpx2

    try:
        if file or folder:
            return ssl.create_default_context(cafile=file, capath=folder)
        return httpx2.create_ssl_context(trust_env=False)
    except OSError as error:
        raise PillionError(f"cannot load certificates: {error.strerror}. Check SSL_CERT_FILE.") from None


def client_for(url: str, environment: Mapping[str, str], headers: Mapping[str, str]) -> "httpx2.AsyncClient":
    """An HTTP client for an address that the user has configured.

    The client follows no redirects and has no timeout. Making it blocks, so call this in a thread.
    """
    import httpx2

    parts = parse_url(url, "the address")
    is_local = parts.hostname in ("localhost", "127.0.0.1", "::1")
    for name, value in headers.items():
        if not (name.isascii() and value.isascii() and value.isprintable()):
            raise PillionError(f"the header {name} has a line break or non-ASCII text in it.")
    try:
        return httpx2.AsyncClient(
            headers={name: value.strip() for name, value in headers.items()},
            proxy=None if is_local else proxy_for(parts, environment),
            verify=certificates(environment.get("SSL_CERT_FILE") or None, environment.get("SSL_CERT_DIR") or None),
            trust_env=False,
            timeout=None,
        )
    except (ValueError, ImportError):
        raise PillionError("the proxy cannot be used. Check the proxy variables.") from None
