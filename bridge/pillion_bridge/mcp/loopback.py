"""Who may use a listener on loopback: a program that has read the token, and no web page."""

import hmac
import logging
from collections.abc import Callable
from http import HTTPStatus

log = logging.getLogger("pillion")


def refusal(port: int, secret: str, header: str, values: Callable[[str], list[str]]) -> tuple[HTTPStatus, str] | None:
    """Why a request is turned away, if it is. `values` gives all that it has for a header's name."""
    secrets = values(header)
    if values("Origin"):
        status, cause = HTTPStatus.FORBIDDEN, "web pages may not connect"
    elif values("Host") not in ([f"127.0.0.1:{port}"], [f"localhost:{port}"]):
        status, cause = HTTPStatus.FORBIDDEN, "the Host header must name this loopback port"
    elif len(secrets) != 1 or not hmac.compare_digest(secrets[0].encode(errors="replace"), secret.encode()):
        status, cause = HTTPStatus.UNAUTHORIZED, f"{header} must hold the token from the discovery file"
    else:
        return None
    log.warning("port %d refused a connection: %s", port, cause)
    return status, cause
