"""Host names and addresses, as the rules for WebFetch and for the sandbox's network see them."""

import fnmatch
import ipaddress
import re
from collections.abc import Iterable
from contextlib import suppress
from ipaddress import IPv4Address, IPv6Address

_NAME = re.compile(r"[a-z0-9_-]+(\.[a-z0-9_-]+)*")
# IPv4-mapped and NAT64 addresses, whose last 32 bits are an IPv4 address.
_IPV4_EMBEDDING_NETWORKS = tuple(map(ipaddress.ip_network, ("::ffff:0:0/96", "64:ff9b::/96")))


def canonical(host: str) -> str:
    """The one spelling of a host that rules are compared with. Raises ValueError unless it is a name or an address."""
    if ":" in host:
        return str(_parse_address(host.strip("[]")))
    name = host.lower().removesuffix(".").encode("idna").decode()
    # The resolver takes `0x7f.1` for an address, and no rule for that address would match it.
    if re.fullmatch(r"\d+|0x[\da-f]*", name.rpartition(".")[2]):
        return str(IPv4Address(name))
    if not _NAME.fullmatch(name):
        raise ValueError(host)
    return name


def is_pattern(text: str) -> bool:
    """Whether `text` is a host name or an address, in which stars may stand for parts."""
    try:
        return bool(canonical(text.replace("*", "x")))
    except ValueError:
        return False


def covers(pattern: str, host: str) -> bool:
    """Whether a pattern matches a canonical host.

    `*.a.org` matches at any depth below `a.org`, a lone star matches every host, and any other star stays in its label.
    """
    if "*" not in pattern:
        return is_pattern(pattern) and canonical(pattern) == host
    wanted = pattern.lower().removesuffix(".").split(".")
    labels = host.split(".")
    with suppress(ValueError):
        wanted = [label.encode("idna").decode() for label in wanted]
    if wanted[0] == "*":
        labels = labels[-len(wanted) :]
    return len(wanted) == len(labels) and all(map(fnmatch.fnmatchcase, labels, wanted))


def domain_in(specifier: str | None) -> str:
    """The pattern in a rule such as `WebFetch(domain:a.org)`, or an empty string if the rule names no domain."""
    kind, _, pattern = (specifier or "").partition(":")
    return pattern.strip() if kind.strip() == "domain" else ""


def widened(specifier: str) -> str:
    """Rewrite a deny or ask rule's specifier as `domain:PATTERN`, erring towards covering more.

    A URL counts for its whole host, and a specifier that names no host counts for every host.
    """
    if is_pattern(domain_in(specifier)):
        return specifier
    # Strip a label and a scheme from the front, and a port and a path from the end.
    bare = re.sub(r"^(?:(?:domain|url)\s*:\s*)?(?:[\w*]+://)?|(?::[\d*]+)?(?:/.*)?$", "", specifier, flags=re.I)
    return f"domain:{bare if is_pattern(bare) else '*'}"


def is_public(address: str) -> bool:
    ip = _parse_address(address)
    return ip.is_global and not (ip.is_multicast or ip.is_reserved or getattr(ip, "is_site_local", False))


def shows_where_it_leads(host: str) -> bool:
    """Whether the host is an address or a `localhost` name, so that its destination is plain without a DNS lookup."""
    return f".{host}".endswith(".localhost") or ":" in host or host.replace(".", "").isdigit()


def may_reach(host: str, address: str, allowed: Iterable[str]) -> bool:
    """Whether an allowed host may resolve to this address.

    Whoever owns a name chooses where it leads. A private address therefore needs the name to be allowed with no star.
    Loopback addresses, and link-local ones where clouds serve credentials, need the address itself or `localhost`.
    """
    ip = _parse_address(address)
    exact_hosts = {canonical(pattern) for pattern in allowed if "*" not in pattern and is_pattern(pattern)}
    if is_public(address) or str(ip) in exact_hosts:
        return True
    if ip.is_loopback:
        return host in exact_hosts and f".{host}".endswith(".localhost")
    return host in exact_hosts and not (ip.is_link_local or ip.is_unspecified or ip.is_multicast)


def _parse_address(text: str) -> IPv4Address | IPv6Address:
    ip = ipaddress.ip_address(text.partition("%")[0])
    if isinstance(ip, IPv6Address) and any(ip in network for network in _IPV4_EMBEDDING_NETWORKS):
        return IPv4Address(int(ip) & 0xFFFFFFFF)
    return ip
