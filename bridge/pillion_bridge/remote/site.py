"""Where the page is served, and under which names it answers."""

import ipaddress
import socket
from collections.abc import Collection
from typing import NamedTuple
from urllib.parse import urlsplit

import psutil

from pillion.errors import PillionError
from pillion.rpc import Params

_DEFAULT_LISTEN_PORT = 7455
_LOOPBACK_NAMES = ("localhost", "127.0.0.1", "::1")
_DEFAULT_PORTS = {"http": 80, "https": 443}


class Origin(NamedTuple):
    """A web origin, with its port filled in."""

    scheme: str
    host: str
    port: int


def parse_origin(text: str) -> Origin | None:
    """Parse an origin. Return None if `text` has anything more than a scheme, a host and a port."""
    try:
        parts = urlsplit(text)
        port = parts.port or _DEFAULT_PORTS[parts.scheme]
    except (ValueError, KeyError):
        return None
    is_bare = text.isascii() and "@" not in text and text.lower() == f"{parts.scheme}://{parts.netloc}".lower()
    return Origin(parts.scheme, parts.hostname, port) if is_bare and parts.hostname else None


def bracketed(host: str) -> str:
    """A host as it is written in a URL, where an IPv6 address needs brackets."""
    return f"[{host}]" if ":" in host else host


class Site(Params):
    """The settings of remote access, as `pillion remote` gives them and as they are stored."""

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
        """The origin of `public_url`, where a proxy serves the page. Raise unless it uses HTTPS or is on loopback."""
        if not self.public_url:
            return None
        origin = parse_origin(self.public_url.rstrip("/"))
        if not origin or not (origin.scheme == "https" or origin.host in _LOOPBACK_NAMES):
            raise PillionError(f"--public-url must be like https://desk.example.net, not {self.public_url!r}.")
        return origin

    @property
    def _ip(self) -> ipaddress.IPv4Address | ipaddress.IPv6Address:
        try:
            return ipaddress.ip_address(self.address)
        except ValueError:
            raise PillionError(f"--listen takes one of this machine's IP addresses, not {self.address!r}.") from None

    def addresses(self) -> list[str]:
        """The IP addresses at which the page can be reached now, the likeliest first."""
        if not self._ip.is_unspecified:
            return [str(self._ip)]
        families = (socket.AF_INET, socket.AF_INET6) if self._ip.version == 6 else (socket.AF_INET,)
        usable = []
        for interface in psutil.net_if_addrs().values():
            for entry in interface:
                if entry.family in families and "%" not in entry.address:  # A browser cannot use a scoped address.
                    usable.append(ipaddress.ip_address(entry.address))
        if not usable:
            return ["127.0.0.1"]
        usable.sort(key=lambda address: (address.is_loopback, address.version))
        return [str(address) for address in usable]

    def names(self) -> list[str]:
        """The hosts that the page answers to. A name that someone else's DNS could point here is not among them."""
        names = self.addresses()
        if not self.is_loopback:
            hostname = socket.gethostname().lower()
            names += [hostname, f"{hostname.split('.')[0]}.local"]
        names += _LOOPBACK_NAMES
        if self.public:
            names.append(self.public.host)
        return names

    def refusal(self, hosts: list[str], origins: list[str], certified: Collection[str]) -> str | None:
        """Why a request with these Host and Origin headers must be refused, or None to serve it.

        `certified` has the names in the user's own certificate. Any port will do, since `ssh -L` may change it.
        """
        requested = parse_origin(f"{self.scheme}://{hosts[0]}") if len(hosts) == 1 else None
        if not requested or not (requested.host in self.names() or requested.host in certified):
            return "this page is not served under that name. `pillion remote --public-url` adds one"
        allowed = {requested}
        if public := self.public:
            # Behind a proxy the page's origin is the public one, whichever Host the proxy sends.
            if public.host == requested.host and requested.host not in _LOOPBACK_NAMES:
                allowed = {public}
            else:
                allowed = {requested, public}
        if origins and (len(origins) > 1 or parse_origin(origins[0]) not in allowed):
            return "other web pages may not connect"
        return None

    def listen(self) -> socket.socket:
        """Bind the chosen port. If none was chosen, bind the default one, or any free one if that is taken."""
        is_ipv6 = self._ip.version == 6
        family = socket.AF_INET6 if is_ipv6 else socket.AF_INET
        dual_stack = is_ipv6 and self._ip.is_unspecified
        ports = (_DEFAULT_LISTEN_PORT, 0) if self.port is None else (self.port,)
        for port in ports:
            try:
                return socket.create_server((self.address, port), family=family, backlog=128, dualstack_ipv6=dual_stack)
            except OSError as error:
                cause = (error.strerror or "").partition(" (")[0]
            except (OverflowError, ValueError) as error:
                cause = str(error).rstrip(".")
        raise PillionError(
            f"cannot listen on {bracketed(self.address)}:{port}: {cause}. Try another --port or --listen."
        )
