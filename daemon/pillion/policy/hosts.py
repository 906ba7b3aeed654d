"""Host names and addresses, as the rules for WebFetch and for the sandbox's network see them."""

import fnmatch
import ipaddress
import re
from collections.abc import Iterable
from contextlib import suppress
from ipaddress import IPv4Address, IPv6Address

_NAME = re.compile(r"[a-z0-9_-]+(\.[a-z0-9_-]+)*")
_CARRYING_IPV4 = tuple(map(ipaddress.ip_network, ("::ffff:0:0/96", "64:ff9b::/96")))


def canonical(host: str) -> str:
    """One spelling for each host. Raises ValueError for what is neither a name nor an address."""
    if ":" in host:
        return str(_address(host.strip("[]")))
    name = host.lower().removesuffix(".").encode("idna").decode()
    # The resolver takes `0x7f.1` for an address, and no rule for that address would match it.
    if re.fullmatch(r"\d+|0x[\da-f]*", name.rpartition(".")[2]):
        return str(IPv4Address(name))
    if not _NAME.fullmatch(name):
        raise ValueError(host)
    return name


def is_pattern(text: str) -> bool:
    try:
        return bool(canonical(text.replace("*", "x")))
    except ValueError:
        return False


def covers(pattern: str, host: str) -> bool:
    """`*.a.org` is any depth below `a.org`, a lone star is every host, and any other star stays in its label."""
    if "*" not in pattern:
        return is_pattern(pattern) and canonical(pattern) == host
    wanted, labels = pattern.lower().removesuffix(".").split("."), host.split(".")
    with suppress(ValueError):
        wanted = [label.encode("idna").decode() for label in wanted]
    if wanted[0] == "*":
        labels = labels[-len(wanted) :]
    return len(wanted) == len(labels) and all(map(fnmatch.fnmatchcase, labels, wanted))


def domain_in(specifier: str | None) -> str:
    """The pattern in a rule such as `WebFetch(domain:a.org)`, or nothing."""
    kind, _, pattern = (specifier or "").partition(":")
    return pattern.strip() if kind.strip() == "domain" else ""


def widened(specifier: str) -> str:
    """A deny or ask rule as `domain:PATTERN`. A URL counts for its whole host, and what names no host for all."""
    if is_pattern(domain_in(specifier)):
        return specifier
    bare = re.sub(r"^(?:(?:domain|url)\s*:\s*)?(?:[\w*]+://)?|(?::[\d*]+)?(?:/.*)?$", "", specifier, flags=re.I)
    return f"domain:{bare if is_pattern(bare) else '*'}"


def is_public(address: str) -> bool:
    found = _address(address)
    return found.is_global and not (found.is_multicast or found.is_reserved or getattr(found, "is_site_local", False))


def shows_where_it_leads(host: str) -> bool:
    return f".{host}".endswith(".localhost") or ":" in host or host.replace(".", "").isdigit()


def may_reach(host: str, address: str, allowed: Iterable[str]) -> bool:
    """Whether a host that is allowed may lead to this address.

    Whoever owns a name chooses where it leads. So a private address needs the name spelled out with no star, and this
    machine and its link, where clouds keep credentials, need the address itself or `localhost`.
    """
    found = _address(address)
    named = {canonical(one) for one in allowed if "*" not in one and is_pattern(one)}
    if is_public(address) or str(found) in named:
        return True
    if found.is_loopback:
        return host in named and f".{host}".endswith(".localhost")
    return host in named and not (found.is_link_local or found.is_unspecified or found.is_multicast)


def _address(text: str) -> IPv4Address | IPv6Address:
    found = ipaddress.ip_address(text.partition("%")[0])
    if isinstance(found, IPv6Address) and any(found in network for network in _CARRYING_IPV4):
        return IPv4Address(int(found) & 0xFFFFFFFF)
    return found
