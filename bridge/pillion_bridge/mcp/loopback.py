"""Who may use a listener on loopback: a program that has read the token, and no web page."""

import hmac
import logging
from collections.abc import Callable
from http import HTTPStatus

log = logging.getLogger("pillion")


def refusal(port: int, secret: str, header: str, values: Callable[[str], list[str]]) -> tuple[HTTPStatus, str] | None:
    """The status and reason with which to refuse a request, or None to serve it.

    The request must have `secret` in `header`. `values` returns all of the request's values for a header's name.
    """
    offered = values(header)
    if values("Origin"):
        status = HTTPStatus.FORBIDDEN
        cause = "web pages may not connect"
    elif values("Host") not in ([f"127.0.0.1:{port}"], [f"localhost:{port}"]):
        status = HTTPStatus.FORBIDDEN
        cause = "the Host header must name this loopback port"
    elif len(offered) != 1 or not hmac.compare_digest(offered[0].encode(errors="replace"), secret.encode()):
        status = HTTPStatus.UNAUTHORIZED
        cause = f"{header} must hold the token from the discovery file"
    else:
        return None
    log.warning("port %d refused a connection: %s", port, cause)
    return status, cause
