"""The part of the session protocol that a paired device gets, for one of its connections."""

from pathlib import Path
from typing import Any, NoReturn

from pillion import home
from pillion.errors import PillionError
from pillion.policy.calls import Mode
from pillion.rpc import Method, Params
from pillion.service.handlers.long_poll import LastSeen
from pillion.service.handlers.reports import Json
from pillion.service.handlers.reviews import Answering, Named
from pillion.service.handlers.sessions import Following, Opening, Reading, SessionHandlers, Setting, session_report
from pillion.service.redaction import ReviewRedactor, SessionRedactor, events_for_device
from pillion.service.services import Services
from pillion.store.devices import Device
from pillion.store.sessions import SessionRow
from pillion.tasks import Signal
from pillion.workspace.caller import Caller
from pillion.workspace.review.model import State
from pillion.workspace.workspace import Workspace

_PASSED_ON = ("sessions/prompt", "sessions/answer", "sessions/interrupt")
_MAX_LISTED = 200
_MODES = (Mode.DEFAULT, Mode.ACCEPT_EDITS, Mode.PLAN)
_SETTLE = 0.1  # A burst of changes costs one overview.
_LOOK_EVERY = 5.0  # For what no signal announces, such as a deleted session.


class _Opening(Params):
    resume: str | None = None
    id: str | None = None
    cwd: str | None = None
    lazily: bool = False


class _Setting(Params):
    id: str
    mode: str


class DeviceHandlers:
    def __init__(self, services: Services, device: Device) -> None:
        self._services = services
        self._registry = services.registry
        self._device = device
        caller = Caller(Path("/"), Path(home.claude_folder()), "", {})
        self._sessions = SessionHandlers(services.host, caller, self._open_root, device.name)
        self._last_seen = LastSeen(_LOOK_EVERY, _SETTLE)
        self._streaming_sieve: SessionRedactor | None = None
        acting: dict[str, Method[Any]] = {
            **{name: self._sessions.methods[name] for name in _PASSED_ON},
            "sessions/set": Method(_Setting, self._set),
            "reviews/answer": Method(Answering, self._answer),
        }
        self.methods: dict[str, Method[Any]] = {
            "overview": Method(Params, self._overview),
            "sessions/open": Method(_Opening, self._open),
            "sessions/events": Method(Following, self._events),
            "sessions/read": Method(Reading, self._read),
            "reviews/show": Method(Named, self._show),
            **(dict.fromkeys(acting, Method(Params, _refuse)) if device.view_only else acting),
        }

    def close(self) -> None:
        self._sessions.close()

    def _open_root(self, cwd: Path) -> Path:
        if not self._registry.get(cwd):
            raise PillionError("a device can start a session only in an open workspace. `pillion up` opens one.")
        return cwd

    async def _overview(self, _: Params) -> Json:
        def signals() -> list[Signal[...]]:
            found: list[Signal[...]] = [self._services.host.stored, self._registry.opened, self._registry.closed]
            return found + [signal for one in self._registry for signal in (one.reviews.changed, one.rules_changed)]

        return await self._last_seen.next(self._look, signals)

    def _look(self) -> Json:
        sessions = self._services.host.sessions
        rows = sorted((row for row in sessions.table.latest(None) if row.title), key=lambda row: not row.is_busy)
        reviews = (summary for workspace in self._registry for summary in _summaries(self._services, workspace))
        return {
            "workspaces": [str(root) for root in self._registry.roots],
            "sessions": list(map(self._listed, rows[:_MAX_LISTED])),
            "reviews": sorted(reviews, key=lambda one: one["kind"] == "applied")[:_MAX_LISTED],
        }

    def _listed(self, row: SessionRow) -> Json:
        sessions = self._services.host.sessions
        questions = self._sessions.describe(row)["questions"] if sessions.state(row) == "waiting" else []
        return session_report(sessions, row) | {
            "updated": row.updated // 60 * 60,  # Or every event of a busy session would send the whole list again.
            "is_asking": bool(questions),
            "reviews": [one["review"] for one in questions if one["kind"] == "review"],
        }

    async def _open(self, params: _Opening) -> Json:
        if not self._device.view_only:
            opened = await self._sessions.open(Opening(**params.model_dump()))
        elif params.resume is not None:  # Joining could set a waiting turn going, so it only looks.
            opened = self._sessions.describe(self._sessions.stored(params.resume))
        else:
            await _refuse(params)
        return await self._sifted(opened["id"], opened, "questions")

    async def _events(self, params: Following) -> Json:
        news = await self._sessions.events(params)
        # Each word of a reply that streams is an update. They share one set of verdicts, since those read the disk.
        is_streaming = bool(news["live"]["text"]) and not news["events"]
        sieve = self._streaming_sieve
        if not (is_streaming and sieve and sieve.row.id == params.id):
            sieve = SessionRedactor(self._services, self._sessions.stored(params.id))
        self._streaming_sieve = sieve if is_streaming else None
        return {"live": await sieve.live(news["live"]), "events": await sieve.events(news["events"])}

    async def _read(self, params: Reading) -> Json:
        page = await self._sessions.read(params)
        return await self._sifted(page["id"], page, "events")

    async def _sifted(self, id: str, reply: dict[str, Any], events: str) -> Json:
        return reply | {events: await events_for_device(self._services, self._sessions.stored(id), reply[events])}

    async def _set(self, params: _Setting) -> None:
        if params.mode not in _MODES:
            raise PillionError(f"a device can choose only these modes: {', '.join(_MODES)}.")
        await self._sessions.set(Setting(id=params.id, mode=params.mode))

    def _holder(self, id: str) -> Workspace:
        if not (workspace := self._registry.get(self._services.reviews.root_of(id))):
            raise PillionError(f"the workspace of review {id} is closed. `pillion up` opens it.")
        return workspace

    async def _show(self, params: Named) -> Json:
        workspace = self._holder(params.id)
        return ReviewRedactor(self._services, workspace).report(workspace.reviews.find(params.id), with_text=True)

    async def _answer(self, params: Answering) -> Json:
        workspace = self._holder(params.id)
        if ReviewRedactor(self._services, workspace).withholds(workspace.reviews.find(params.id)):
            raise PillionError(f"review {params.id} is withheld from devices. Answer it where the files are.")
        await self._services.reviews.answer(workspace, params, self._device.name)
        return ReviewRedactor(self._services, workspace).report(workspace.reviews.find(params.id))


async def _refuse(_: Params) -> NoReturn:
    raise PillionError("this device is view-only.")


def _summaries(services: Services, workspace: Workspace) -> list[Json]:
    if not (reviews := sorted(workspace.reviews, key=lambda one: one.kind == "applied")[:_MAX_LISTED]):
        return []
    sieve = ReviewRedactor(services, workspace)
    return [
        {
            "id": review.id,
            "name": workspace.disk.name(review.path),
            "root": str(workspace.root),
            "agent": review.agent,
            "kind": review.kind,
            "open": len(review.in_state(State.OPEN)),
            "version": "withheld"
            if sieve.withholds(review)
            else str(hash(tuple((hunk.state, hunk.reason, *hunk.new) for hunk in review.hunks))),
        }
        for review in reviews
    ]
