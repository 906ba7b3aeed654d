"""Records on their way to a collector. No turn waits for it, and what it cannot take is dropped."""

import asyncio
import contextlib
import time
from collections import deque
from collections.abc import Callable, Iterator, Mapping, Sequence

from pillion.agent.features.telemetry.config import Config, Target
from pillion.agent.features.telemetry.records import Record
from pillion.agent.network import client_for
from pillion.config.entries import without_secrets
from pillion.errors import PillionError
from pillion.tasks import Tasks, wait_for_event

_MAX_WAITING = 2048
_BATCH_CHARACTERS = 600_000  # At six bytes each in JSON, this is below the 4 MB that collectors usually take.
_TIMEOUT = 10.0
_DELAYS = (1.0, 4.0)
_PASSING = (429, 502, 503, 504)

_senders = Tasks()  # A script's session is put away before its last records have left.


class _Passing(PillionError):
    """Another attempt may succeed."""


class Outbox:
    def __init__(self, config: Config, environment: Mapping[str, str], complain: Callable[[str], None]) -> None:
        self.config = config
        self._environment = environment
        self._complain = complain
        self._waiting: deque[Record] = deque(maxlen=_MAX_WAITING)
        self._is_due = asyncio.Event()
        self._sender: asyncio.Task[None] | None = None
        self._counted_until = time.time()

    def add(self, record: Record) -> None:
        self._waiting.append(record)
        if not self._sender or self._sender.done():
            self._sender = _senders.start(self._drain())

    def flush(self) -> None:
        self._is_due.set()

    async def _drain(self) -> None:
        while self._waiting:
            await wait_for_event(self._is_due, self.config.interval)
            self._is_due.clear()
            records, span = list(self._waiting), (self._counted_until, max(time.time(), self._counted_until))
            self._waiting.clear()
            self._counted_until = span[1]
            await asyncio.gather(*(self._deliver(target, records, span) for target in self.config.targets))

    async def _deliver(self, target: Target, records: Sequence[Record], span: tuple[float, float]) -> None:
        from pillion.agent.features.telemetry.otlp import encode

        own = [record for record in records if record.signal == target.signal]
        try:
            for batch in _batches(own) if target.signal == "logs" else filter(None, [own]):
                body = await asyncio.to_thread(encode, target, self.config.resource, batch, span)
                await self._persist(target, body)
        except PillionError as error:
            self._complain(f"Telemetry did not reach {without_secrets(target.url)}: {str(error).rstrip('.')}.")

    async def _persist(self, target: Target, body: bytes) -> None:
        for delay in _DELAYS:
            with contextlib.suppress(_Passing):
                return await self._post(target, body)
            await asyncio.sleep(delay)
        return await self._post(target, body)

    async def _post(self, target: Target, body: bytes) -> None:
        headers = {**target.headers, "content-type": f"application/{'json' if target.is_json else 'x-protobuf'}"}
        client = await asyncio.to_thread(client_for, target.url, self._environment, headers)
        import httpx2

        try:
            async with asyncio.timeout(_TIMEOUT), client, client.stream("POST", target.url, content=body) as response:
                status = response.status_code
        except (httpx2.HTTPError, httpx2.InvalidURL, TimeoutError) as error:
            raise _Passing(f"the request failed with {type(error).__name__}") from None
        if status >= 300:
            raise (_Passing if status in _PASSING else PillionError)(f"it answered with HTTP {status}")


def _batches(records: Sequence[Record]) -> Iterator[list[Record]]:
    batch, size = list[Record](), 0
    for record in records:
        weight = sum(len(name) + len(str(value)) for name, value in record.attributes.items())
        if batch and size + weight > _BATCH_CHARACTERS:
            yield batch
            batch, size = [], 0
        batch.append(record)
        size += weight
    yield from filter(None, [batch])
