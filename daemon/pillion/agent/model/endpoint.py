"""Where a session's requests go, and as whom. All of it comes from the session's environment."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from urllib.parse import urlsplit

from pillion.agent.network import parse_url, proxy_for
from pillion.errors import PillionError
from pillion.store.secrets import is_well_formed

_ANTHROPIC = "api.anthropic.com"
_HEADER = re.compile(r"([\w-]+)\s*:\s*([ -~]*)", re.ASCII)


@dataclass(frozen=True, slots=True)
class Endpoint:
    host: str  # Safe to show, which a URL with a password in it is not.
    origin: str  # Of the credential, in words.
    url: str = field(repr=False)
    bearer: str = field(repr=False)
    headers: tuple[tuple[str, str], ...] = field(repr=False)
    proxy: str | None = field(repr=False)
    certificate_file: str | None
    certificate_folder: str | None

    def redact(self, text: str) -> str:
        """Servers and libraries quote what they were sent."""
        passwords = [urlsplit(url).password for url in (self.url, self.proxy) if url]
        for secret in (self.bearer, *(value for _, value in self.headers), *passwords):
            # Local servers take placeholders such as "x", which would riddle the message.
            if secret and len(secret) >= 6:
                text = text.replace(secret, "[hidden]")
        return text


def has_credential(environment: Mapping[str, str]) -> bool:
    return any(environment.get(name, "").strip() for name in ("ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN"))


def find_endpoint(environment: Mapping[str, str], stored_key: str | None) -> Endpoint:
    named = environment.get("ANTHROPIC_BASE_URL", "").strip()
    url = parse_url(named or f"https://{_ANTHROPIC}", "ANTHROPIC_BASE_URL")
    if url.scheme not in ("http", "https"):
        raise PillionError("ANTHROPIC_BASE_URL must begin with http:// or https://. Correct it, or unset it.")
    key, token = (environment.get(name, "").strip() for name in ("ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN"))
    is_gateway = url.hostname != _ANTHROPIC
    if token and (is_gateway or not key):
        origin, bearer = "ANTHROPIC_AUTH_TOKEN", token
    elif key:
        origin, bearer = "ANTHROPIC_API_KEY", key
    elif stored_key:
        origin, bearer = "the key from `pillion login`", stored_key
    else:
        raise PillionError("there is no API key. Run `pillion login`, or set ANTHROPIC_API_KEY.")
    for name, secret in ((origin, bearer), ("ANTHROPIC_API_KEY", key)):
        if secret and not is_well_formed(secret):
            raise PillionError(f"{name} has spaces, line breaks or non-ASCII text in it. Copy it again.")
    # The SDK sends only `Authorization`, and many gateways read only `x-api-key`.
    headers = {"x-api-key": key or bearer} if is_gateway else {}
    return Endpoint(
        host=url.netloc.rpartition("@")[2],
        origin=origin,
        url=url.geturl(),
        bearer=bearer,
        headers=tuple((headers | _custom_headers(environment)).items()),
        proxy=proxy_for(url, environment),
        certificate_file=environment.get("SSL_CERT_FILE") or None,
        certificate_folder=environment.get("SSL_CERT_DIR") or None,
    )


def _custom_headers(environment: Mapping[str, str]) -> dict[str, str]:
    headers = {}
    for line in filter(None, map(str.strip, environment.get("ANTHROPIC_CUSTOM_HEADERS", "").splitlines())):
        if not (header := _HEADER.fullmatch(line)):
            raise PillionError("ANTHROPIC_CUSTOM_HEADERS must have one `Name: value` a line, in ASCII. Correct it.")
        headers[header[1].lower()] = header[2]
    return headers
