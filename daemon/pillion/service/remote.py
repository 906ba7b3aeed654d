"""Remote access: whether and where the page is served, and which devices are paired."""

import itertools
import logging
import secrets
from collections import defaultdict
from collections.abc import Callable
from dataclasses import asdict
from typing import TYPE_CHECKING, Any

from pydantic import Field

from pillion.errors import PillionError
from pillion.rpc import Method, Params
from pillion.service.handlers.reports import Json
from pillion.service.services import Services
from pillion.store.devices import Device, DeviceTable
from pillion.text.display import printable
from pillion_bridge.remote.pairing import Pairings
from pillion_bridge.remote.site import Site

if TYPE_CHECKING:
    from pillion_bridge.remote.connection import DeviceSession
    from pillion_bridge.remote.server import PageServer

log = logging.getLogger("pillion")

_MAX_NAME_LENGTH = 40


class _Invite(Params):
    site: Site | None = None  # Without one, the page stays where it is.
    name: str | None = None
    view_only: bool = False
    seconds: int = Field(300, ge=1, le=3600)


class _Revoke(Params):
    device: str | None  # An id or a name. None is every device.


class Remote:
    def __init__(self, services: Services, table: DeviceTable) -> None:
        self._services = services
        self._table = table
        self._pairings = Pairings()
        self._server: PageServer | None = None
        self._fault: str | None = None
        self._cuts: defaultdict[int, set[Callable[[], None]]] = defaultdict(set)  # By device, one for each connection.
        self.methods: dict[str, Method[Any]] = {
            "remote/invite": Method(_Invite, self._invite),
            "remote/off": Method(Params, self._off),
            "devices/list": Method(Params, self._list),
            "devices/revoke": Method(_Revoke, self._revoke),
        }

    @property
    def url(self) -> str | None:
        return self._server.url if self._server else None

    def report(self) -> Json | None:
        return {"url": self.url, "fault": self._fault} if self._server or self._fault else None

    def recover(self) -> None:
        if (site := self._stored()) and site.is_on:
            try:
                self._serve(site)
            except PillionError as error:
                self._fault = str(error)
                log.warning("remote access did not come back: %s", error)

    def close(self) -> None:
        if self._server:
            self._server.close()
        self._server = self._fault = None

    def pair(self, code: str, name: str) -> str:
        """A new device's token."""
        offer = self._pairings.redeem(code)
        stem = printable(" ".join((offer.name or name).split()))[:_MAX_NAME_LENGTH] or "device"
        taken = {"ssh", *(device.name for device in self._table.all())}
        names = (stem if number == 1 else f"{stem} {number}" for number in itertools.count(1))
        token = secrets.token_urlsafe(32)
        device = self._table.add(next(one for one in names if one not in taken), token, view_only=offer.view_only)
        log.info("paired device %d", device.id)
        return token

    def admit(self, token: str, cut: Callable[[], None]) -> "DeviceSession | None":
        from pillion.service.handlers.devices import DeviceHandlers
        from pillion_bridge.remote.connection import DeviceSession

        if not (device := self._table.holding(token)):
            return None
        self._table.touch(device.id)
        control, cuts = DeviceHandlers(self._services, device), self._cuts[device.id]
        cuts.add(cut)

        def leave() -> None:
            cuts.discard(cut)
            control.close()

        return DeviceSession(device.name, device.view_only, control.methods, leave)

    def _stored(self) -> Site | None:
        return Site.model_validate_json(body) if (body := self._table.site()) else None

    def _serve(self, site: Site) -> "PageServer":
        from pillion_bridge.remote.server import PageServer

        self._server, self._fault = PageServer(site, self), None
        self._table.keep_site(self._server.site.model_dump_json())
        return self._server

    def _move(self, wanted: Site) -> "PageServer":
        """A browser keeps its token under the page's address, so the port stays unless another is asked for."""
        if wanted.port is None and (stored := self._stored()):
            wanted = wanted.model_copy(update={"port": stored.port})
        self.close()
        try:
            return self._serve(wanted)
        except PillionError:
            self.recover()
            raise

    async def _invite(self, params: _Invite) -> Json:
        stored = self._stored()
        if params.site or not (server := self._server):
            server = self._move(params.site or (stored if stored and stored.is_on else Site()))
        code = self._pairings.offer(params.name, params.seconds, view_only=params.view_only)
        return {
            "url": server.url,
            "link": f"{server.url}#pair={code}",  # A browser sends no fragment to any server or proxy.
            "code": code,
            "seconds": params.seconds,
            "address": server.site.address,
            "port": server.site.port,
            "is_private": server.site.is_loopback and not server.site.public_url,
            "fingerprint": server.fingerprint,
        }

    async def _off(self, _: Params) -> bool:
        was_on = self.report() is not None
        self.close()
        self._pairings = Pairings()
        if stored := self._stored():
            self._table.keep_site(Site(port=stored.port, is_on=False).model_dump_json())
        return was_on

    def _describe(self, device: Device) -> Json:
        return asdict(device) | {"connected": bool(self._cuts.get(device.id))}

    async def _list(self, _: Params) -> list[Json]:
        return list(map(self._describe, self._table.all()))

    async def _revoke(self, params: _Revoke) -> list[str]:
        devices = self._table.all()
        if params.device is None:
            self._pairings = Pairings()
        else:
            by_id = [one for one in devices if str(one.id) == params.device]
            if not (devices := by_id or [one for one in devices if one.name == params.device]):
                raise PillionError(f"there is no device {params.device!r}. `pillion devices` lists them.")
        for device in devices:
            self._table.remove(device.id)
            for cut in list(self._cuts.pop(device.id, ())):
                cut()
            log.info("revoked device %d", device.id)
        return [device.name for device in devices]
