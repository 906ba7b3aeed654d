"""Where the page is served, and under which names it answers."""

import ipaddress
import socket
from collections.abc import Collection
from urllib.parse import urlsplit

import psutil

from pillion.errors import PillionError
from pillion.rpc import Params

_DEFAULT_LISTEN_PORT = 7455
_LOOPBACK_NAMES = ("localhost", "127.0.0.1", "::1")
_DEFAULT_PORTS = {"http": 80, "https": 443}

Origin = tuple[str, str, int]


def parse_origin(text: str) -> Origin | None:
    """Scheme, host and port, if `text` is those and nothing more."""
    try:
        parts = urlsplit(text)
        port = parts.port or _DEFAULT_PORTS[parts.scheme]
    except (ValueError, KeyError):
        return None
    is_bare = text.isascii() and "@" not in text and text.lower() == f"{parts.scheme}://{parts.netloc}".lower()
    return (parts.scheme, parts.hostname, port) if is_bare and parts.hostname else None


def bracketed(host: str) -> str:
    return f"[{host}]" if ":" in host else host


class Site(Params):
    address: str = "127.0.0.1"
    port: int | None = None
    certificate: str | None = None
    key: str | None = None
    public_url: str | None = None
    is_on: bool = True

    @property
    def is_loopback(self) -> bool:
        return self._ip.is_loopback

    @property
    def scheme(self) -> str:
        return "https" if self.certificate or not self.is_loopback else "http"

    @property
    def public(self) -> Origin | None:
        if not self.public_url:
            return None
        origin = parse_origin(self.public_url.rstrip("/"))
        if not origin or not (origin[0] == "https" or origin[1] in _LOOPBACK_NAMES):
            raise PillionError(f"--public-url must be like https://desk.example.net, not {self.public_url!r}.")
        return origin

    @property
    def _ip(self) -> ipaddress.IPv4Address | ipaddress.IPv6Address:
        try:
            return ipaddress.ip_address(self.address)
        except ValueError:
            raise PillionError(f"--listen takes one of this machine's IP addresses, not {self.address!r}.") from None

    def addresses(self) -> list[str]:
        """Those that it can be reached at now, the likeliest first."""
        if not self._ip.is_unspecified:
            return [str(self._ip)]
        families = (socket.AF_INET, socket.AF_INET6) if self._ip.version == 6 else (socket.AF_INET,)
        found = [one.address for each in psutil.net_if_addrs().values() for one in each if one.family in families]
        usable = [ipaddress.ip_address(one) for one in found if "%" not in one]
        return [str(one) for one in sorted(usable, key=lambda one: (one.is_loopback, one.version))] or ["127.0.0.1"]

    def names(self) -> list[str]:
        """A name that someone else's DNS could point here is not among them."""
        machine = [] if self.is_loopback else [name := socket.gethostname().lower(), f"{name.split('.')[0]}.local"]
        return [*self.addresses(), *machine, *_LOOPBACK_NAMES, *([self.public[1]] if self.public else [])]

    def refusal(self, hosts: list[str], origins: list[str], certified: Collection[str]) -> str | None:
        """Why a request with these headers is not for us. Any port will do, since `ssh -L` may change it."""
        host = parse_origin(f"{self.scheme}://{hosts[0]}") if len(hosts) == 1 else None
        if not host or not (host[1] in self.names() or host[1] in certified):
            return "this page is not served under that name. `pillion remote --public-url` adds one"
        # Behind a proxy the page's origin is the public one, whichever Host the proxy sends.
        own = self.public if self.public and self.public[1] == host[1] and host[1] not in _LOOPBACK_NAMES else host
        if origins and (len(origins) > 1 or parse_origin(origins[0]) not in {own, self.public or own}):
            return "other web pages may not connect"
        return None

    def listen(self) -> socket.socket:
        family, both = (socket.AF_INET6, self._ip.is_unspecified) if self._ip.version == 6 else (socket.AF_INET, False)
        for port in (_DEFAULT_LISTEN_PORT, 0) if self.port is None else (self.port,):
            try:
                return socket.create_server((self.address, port), family=family, backlog=128, dualstack_ipv6=both)
            except OSError as error:
                cause = (error.strerror or "").partition(" (")[0]
            except (OverflowError, ValueError) as error:
                cause = str(error).rstrip(".")
        raise PillionError(
            f"cannot listen on {bracketed(self.address)}:{port}: {cause}. Try another --port or --listen."
        )
