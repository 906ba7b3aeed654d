"""How to reach a host that the agent named. The address that is checked is the one that is dialled."""

import asyncio
import socket
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from urllib.parse import urlsplit

from pillion.agent.network import proxy_for
from pillion.errors import PillionError
from pillion.policy import hosts


class PrivateAddress(PillionError):
    def __init__(self, host: str, address: str) -> None:
        super().__init__(f"{host} is a private address" if host == address else f"{host} leads to a private address")


@dataclass(frozen=True, slots=True)
class Target:
    scheme: str
    host: str  # Canonical.
    port: int
    resource: str  # The path and query.

    @classmethod
    def of(cls, url: str) -> "Target":
        try:
            parts = urlsplit(url.strip())
            host, port = hosts.canonical(parts.hostname or ""), parts.port
        except ValueError:
            raise PillionError("that is not a URL such as https://example.org/page.") from None
        if parts.scheme not in ("http", "https"):
            raise PillionError("only http and https URLs can be fetched.")
        if "@" in parts.netloc:
            raise PillionError("a URL with a user name or password in it is not fetched.")
        resource = (parts.path or "/") + f"?{parts.query}" * bool(parts.query)
        return cls(parts.scheme, host, port or _usual_port(parts.scheme), resource)

    @property
    def bracketed(self) -> str:
        return f"[{self.host}]" if ":" in self.host else self.host

    @property
    def authority(self) -> str:
        return self.bracketed + f":{self.port}" * (self.port != _usual_port(self.scheme))

    def __str__(self) -> str:
        return f"{self.scheme}://{self.authority}{self.resource}"


@dataclass(frozen=True, slots=True)
class Route:
    addresses: Sequence[str] = ()  # To try in order.
    proxy: str | None = field(default=None, repr=False)  # The user's own, in place of those.


async def route_to(target: Target, allowed: Sequence[str], environment: Mapping[str, str]) -> Route:
    """`allowed` are the patterns of hosts that rules allow."""
    proxy = proxy_for(urlsplit(str(target)), environment)
    try:
        found = await asyncio.get_running_loop().getaddrinfo(target.host, target.port, type=socket.SOCK_STREAM)
    except OSError as error:
        if proxy:  # Often only the proxy can look names up.
            return Route(proxy=proxy)
        raise PillionError(f"cannot find {target.host}: {error.strerror}.") from None
    addresses = list(dict.fromkeys(str(one[4][0]) for one in found))
    for address in addresses:
        if not hosts.may_reach(target.host, address, allowed):
            raise PrivateAddress(target.host, address)
    return Route(proxy=proxy) if proxy else Route(addresses)


def _usual_port(scheme: str) -> int:
    return 443 if scheme == "https" else 80
