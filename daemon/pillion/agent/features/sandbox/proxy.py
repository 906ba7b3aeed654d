"""A confined command's only way to the network: an HTTP proxy that asks the settings about each connection."""

import asyncio
import base64
import socket
from collections.abc import Callable, Mapping
from contextlib import ExitStack, suppress
from urllib.parse import unquote, urlsplit

import h11

from pillion.agent.features.web.routes import PrivateAddress, Route, Target, route_to
from pillion.errors import PillionError
from pillion.policy import hosts
from pillion.policy.calls import Decision
from pillion.policy.sandbox.settings import SandboxSettings
from pillion.tasks import Tasks

_MAX_CONNECTIONS = 128  # Further ones wait, since each takes descriptors from the daemon.
_TIMEOUT = 30.0
_REPLACED_HEADERS = (b"host", b"connection", b"keep-alive", b"proxy-connection", b"proxy-authorization")

Stream = tuple[asyncio.StreamReader, asyncio.StreamWriter]


class Blocked(PillionError):
    """The settings keep a command from a host. The message is a clause, to be put into a sentence."""


def variables(port: int) -> dict[str, str]:
    """The environment variables that send a command's requests to the proxy at `port`."""
    names = ("HTTP_PROXY", "HTTPS_PROXY", "ALL_PROXY", "http_proxy", "https_proxy", "all_proxy")
    return dict.fromkeys(names, f"http://127.0.0.1:{port}") | {"NODE_USE_ENV_PROXY": "1"}


class Proxy:
    """Serves one command's connections on `listener` until it is closed.

    The settings are read again for each connection. `on_block` is given the reason whenever they refuse one.
    """

    def __init__(
        self,
        listener: socket.socket,
        settings: Callable[[], SandboxSettings],
        environment: Mapping[str, str],
        on_block: Callable[[str], None],
    ) -> None:
        self._settings = settings
        self._environment = environment
        self._on_block = on_block
        self._free_slots = asyncio.Semaphore(_MAX_CONNECTIONS)
        self._tasks = Tasks()
        self._listener = listener
        listener.setblocking(False)
        self._tasks.start(self._accept()).add_done_callback(lambda _: listener.close())

    def close(self) -> None:
        self._tasks.cancel()

    async def _accept(self) -> None:
        while True:
            await self._free_slots.acquire()
            client, _ = await asyncio.get_running_loop().sock_accept(self._listener)
            self._tasks.start(self._serve(client)).add_done_callback(lambda _: self._free_slots.release())

    async def _serve(self, client: socket.socket) -> None:
        """Read the head of one request, connect to its host if that is allowed, and then copy bytes both ways."""
        with ExitStack() as stack, suppress(OSError, EOFError):
            reader, writer = await asyncio.open_connection(sock=client)
            stack.callback(writer.close)
            try:
                async with asyncio.timeout(_TIMEOUT):
                    request = _parse(await reader.readuntil(b"\r\n\r\n"))
                    is_tunnel = request.method == b"CONNECT"
                    requested = request.target.decode("latin-1")
                    target = Target.of(f"https://{requested}" if is_tunnel else requested)
                    route = await self._route(target)
                    upstream_reader, upstream_writer = await _connect(target, route)
                    stack.callback(upstream_writer.close)
            except Blocked as error:
                self._on_block(str(error))
                writer.write(_error_response("403 Forbidden", f"The sandbox blocked this: {error}."))
            except (PillionError, TimeoutError, asyncio.LimitOverrunError) as error:
                cause = str(error) or "it timed out."
                writer.write(_error_response("502 Bad Gateway", f"The sandbox's proxy failed: {cause}"))
            else:
                if is_tunnel and not route.proxy:
                    writer.write(b"HTTP/1.1 200 Connection established\r\n\r\n")
                else:
                    upstream_writer.write(_forwarded_head(request, target, route))
                upload = self._tasks.start(_copy(reader, upstream_writer))
                stack.callback(upload.cancel)
                await _copy(upstream_reader, writer)

    async def _route(self, target: Target) -> Route:
        settings = self._settings()
        allowed = settings.domains(Decision.ALLOW)
        if any(hosts.covers(pattern, target.host) for pattern in settings.domains(Decision.DENY)):
            raise Blocked(f"{target.host} is a denied domain")
        if not any(hosts.covers(pattern, target.host) for pattern in allowed):
            raise Blocked(f"{target.host} is not in sandbox.network.allowedDomains")
        try:
            return await route_to(target, allowed, self._environment)
        except PrivateAddress as error:
            raise Blocked(f"{error}, which sandbox.network.allowedDomains does not name") from None


def _parse(head: bytes) -> h11.Request:
    if head.startswith(b"CONNECT "):
        # A tunnel's request may come with no Host header, which h11 insists on only for HTTP/1.1.
        head = head.replace(b" HTTP/1.1\r\n", b" HTTP/1.0\r\n", 1)
    connection = h11.Connection(h11.SERVER)
    connection.receive_data(head)
    with suppress(h11.ProtocolError):
        if isinstance(request := connection.next_event(), h11.Request):
            return request
    raise PillionError("that is not an HTTP request.")


async def _connect(target: Target, route: Route) -> Stream:
    """Connect to the user's own proxy, or else to the first of the route's addresses that answers."""
    endpoints = [(address, target.port) for address in route.addresses]
    is_secure = False
    if route.proxy:
        url = urlsplit(route.proxy)
        if url.scheme not in ("http", "https"):
            raise PillionError(f"it cannot pass requests on to a {url.scheme} proxy.")
        is_secure = url.scheme == "https"
        default_port = 443 if is_secure else 80
        endpoints = [(url.hostname or "", url.port or default_port)]
    cause = ""
    for host, port in endpoints:
        try:
            return await asyncio.open_connection(host, port, ssl=is_secure or None)
        except OSError as error:
            cause = type(error).__name__
    raise PillionError(f"cannot connect to {'your own proxy' if route.proxy else target.authority} ({cause}).")


def _forwarded_head(request: h11.Request, target: Target, route: Route) -> bytes:
    """The request line and headers to send upstream.

    They ask to close the connection, since the next request on it might be meant for another host.
    """
    if request.method == b"CONNECT":
        lines = [f"CONNECT {target.bracketed}:{target.port} HTTP/1.1", f"Host: {target.bracketed}:{target.port}"]
    else:
        resource = str(target) if route.proxy else target.resource
        lines = [f"{request.method.decode()} {resource} HTTP/{request.http_version.decode()}"]
        lines += [f"Host: {target.authority}", "Connection: close"]
        for name, value in request.headers.raw_items():
            if name.lower() not in _REPLACED_HEADERS:
                lines.append(f"{name.decode('latin-1')}: {value.decode('latin-1')}")
    if route.proxy and (url := urlsplit(route.proxy)).username:
        secret = base64.b64encode(unquote(f"{url.username}:{url.password or ''}").encode()).decode()
        lines.append(f"Proxy-Authorization: Basic {secret}")
    return "\r\n".join([*lines, "", ""]).encode("latin-1")


def _error_response(status: str, text: str) -> bytes:
    body = f"{text}\n".encode()
    head = f"HTTP/1.1 {status}\r\nContent-Type: text/plain\r\nContent-Length: {len(body)}\r\nConnection: close\r\n\r\n"
    return head.encode() + body


async def _copy(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
    with suppress(OSError):
        while data := await reader.read(1 << 16):
            writer.write(data)
            await writer.drain()
    with suppress(OSError):
        if writer.can_write_eof():
            writer.write_eof()
