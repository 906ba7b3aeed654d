"""Sends records to a collector in the background. No turn waits for this, and what cannot be delivered is dropped."""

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
_TRANSIENT_STATUSES = (429, 502, 503, 504)

# These tasks outlive their outboxes, since a script's session is closed before its last records have been sent.
_senders = Tasks()


class _TransientError(PillionError):
    """Another attempt may succeed."""


class Outbox:
    """A queue of one session's records, which is sent after the configured interval or on `flush`."""

    def __init__(self, config: Config, environment: Mapping[str, str], warn: Callable[[str], None]) -> None:
        self.config = config
        self._environment = environment
        self._warn = warn
        self._waiting: deque[Record] = deque(maxlen=_MAX_WAITING)
        self._flush_requested = asyncio.Event()
        self._sender: asyncio.Task[None] | None = None
        self._counted_until = time.time()

    def add(self, record: Record) -> None:
        self._waiting.append(record)
        if not self._sender or self._sender.done():
            self._sender = _senders.start(self._drain())

    def flush(self) -> None:
        self._flush_requested.set()

    async def _drain(self) -> None:
        while self._waiting:
            await wait_for_event(self._flush_requested, self.config.interval)
            self._flush_requested.clear()
            records = list(self._waiting)
            span = (self._counted_until, max(time.time(), self._counted_until))
            self._waiting.clear()
            self._counted_until = span[1]
            await asyncio.gather(*(self._deliver(target, records, span) for target in self.config.targets))

    async def _deliver(self, target: Target, records: Sequence[Record], span: tuple[float, float]) -> None:
        from pillion.agent.features.telemetry.otlp import encode

        matching = [record for record in records if record.signal == target.signal]
        if not matching:
            return
        # Metrics are summed over the whole span, so they go in one request.
        batches = _batches(matching) if target.signal == "logs" else [matching]
        try:
            for batch in batches:
                body = await asyncio.to_thread(encode, target, self.config.resource, batch, span)
                await self._post_with_retries(target, body)
        except PillionError as error:
            self._warn(f"Telemetry did not reach {without_secrets(target.url)}: {str(error).rstrip('.')}.")

    async def _post_with_retries(self, target: Target, body: bytes) -> None:
        for delay in _DELAYS:
            with contextlib.suppress(_TransientError):
                return await self._post(target, body)
            await asyncio.sleep(delay)
        return await self._post(target, body)

    async def _post(self, target: Target, body: bytes) -> None:
        content_type = "application/json" if target.is_json else "application/x-protobuf"
        headers = {**target.headers, "content-type": content_type}
        client = await asyncio.to_thread(client_for, target.url, self._environment, headers)
        import httpx2

        try:
            async with asyncio.timeout(_TIMEOUT), client, client.stream("POST", target.url, content=body) as response:
                status = response.status_code
        except (httpx2.HTTPError, httpx2.InvalidURL, TimeoutError) as error:
            raise _TransientError(f"the request failed with {type(error).__name__}") from None
        if status in _TRANSIENT_STATUSES:
            raise _TransientError(f"it answered with HTTP {status}")
        if status >= 300:
            raise PillionError(f"it answered with HTTP {status}")


def _batches(records: Sequence[Record]) -> Iterator[list[Record]]:
    batch: list[Record] = []
    size = 0
    for record in records:
        weight = sum(len(name) + len(str(value)) for name, value in record.attributes.items())
        if batch and size + weight > _BATCH_CHARACTERS:
            yield batch
            batch = []
            size = 0
        batch.append(record)
        size += weight
    if batch:
        yield batch
