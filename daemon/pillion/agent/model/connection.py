"""The SDK client for one endpoint. Only this module imports `anthropic`, which takes seconds."""

import contextlib
import time
from collections.abc import Callable, Iterator
from email.utils import parsedate_to_datetime
from typing import Any
from urllib.parse import quote

import anthropic
import httpx2

from pillion.agent.model.endpoint import Endpoint
from pillion.agent.model.failures import Failure
from pillion.agent.network import certificates
from pillion.errors import PillionError

_TIMEOUT = httpx2.Timeout(300, connect=10)
# The usual five seconds would cost a new TLS handshake after most tool calls.
_POOL = httpx2.Limits(max_connections=None, max_keepalive_connections=20, keepalive_expiry=120)
_STATUSES = {
    "invalid_request_error": 400,
    "authentication_error": 401,
    "billing_error": 402,
    "permission_error": 403,
    "not_found_error": 404,
    "conflict_error": 409,
    "request_too_large": 413,
    "rate_limit_error": 429,
    "timeout_error": 504,
    "overloaded_error": 529,
}


class Connection:
    def __init__(self, endpoint: Endpoint) -> None:
        """Blocks while it loads certificates."""
        trust = certificates(endpoint.certificate_file, endpoint.certificate_folder)
        try:
            # A redirect would carry `x-api-key` to another host.
            http = anthropic.DefaultAsyncHttpxClient(
                proxy=endpoint.proxy, verify=trust, trust_env=False, follow_redirects=False, limits=_POOL
            )
            self._sdk = anthropic.AsyncAnthropic(
                api_key=endpoint.bearer,
                base_url=endpoint.url,
                http_client=http,
                timeout=_TIMEOUT,
                max_retries=0,
                open_telemetry=False,
            )
        except (ValueError, ImportError, httpx2.InvalidURL) as error:
            cause = endpoint.redact(str(error)).rstrip(".")
            raise PillionError(f"cannot connect: {cause}. Check ANTHROPIC_BASE_URL and the proxy variables.") from None
        # The constructor mixes in the daemon's own ANTHROPIC_CUSTOM_HEADERS, and has no way to decline them.
        self._sdk._custom_headers = dict(endpoint.headers)

    async def stream(self, body: bytes, on_event: Callable[[Any], None]) -> None:
        with _as_failures():
            # `messages.create` would walk the whole conversation in Python, and build a model for each event.
            events = await self._sdk.post(
                "/v1/messages", content=body, cast_to=object, stream=True, stream_cls=anthropic.AsyncStream[object]
            )
        async with events:
            if events.response.headers.get("content-type", "").startswith(("text/html", "application/json")):
                raise Failure("the server did not answer with a stream of events", lasting=True)
            while True:
                with _as_failures():
                    event = await anext(events, None)
                if event is None:
                    return
                on_event(event)

    async def describe(self, model: str) -> object:
        with _as_failures():
            return await self._sdk.get(f"/v1/models/{quote(model, safe='')}", cast_to=object, options={"timeout": 10})

    async def close(self) -> None:
        await self._sdk.close()


@contextlib.contextmanager
def _as_failures() -> Iterator[None]:
    try:
        yield
    except anthropic.APIStatusError as error:
        # An error in mid-stream arrives under the stream's own 200.
        status = _STATUSES.get(str(error.type), 500) if error.status_code == 200 else error.status_code
        headers = error.response.headers
        advice = headers.get("x-should-retry") if error.status_code != 200 else None
        raise Failure(
            error.api_message or error.message,
            status,
            _retry_after(headers),
            lasting=advice == "false",
            passing=advice == "true",
            request_id=headers.get("request-id"),
        ) from None
    except (anthropic.APITimeoutError, httpx2.TimeoutException):
        raise Failure("the server did not answer in time") from None
    except (anthropic.AnthropicError, httpx2.HTTPError, OSError) as error:
        cause = str(error.__cause__ or error) or "the connection was lost"
        if "CERTIFICATE_VERIFY_FAILED" in cause:
            raise Failure(f"{cause}. SSL_CERT_FILE names the certificates to trust", lasting=True) from None
        raise Failure(cause) from None
    except ValueError:
        raise Failure("the reply is not valid JSON") from None


def _retry_after(headers: httpx2.Headers) -> float | None:
    text = headers.get("retry-after", "")
    with contextlib.suppress(ValueError):
        return max(0.0, float(headers.get("retry-after-ms", "")) / 1000)
    with contextlib.suppress(ValueError):
        return max(0.0, float(text))
    with contextlib.suppress(ValueError, OverflowError):
        # A date that has passed means that the clocks differ, and is no reason to try again without a pause.
        return seconds if (seconds := parsedate_to_datetime(text).timestamp() - time.time()) > 0 else None
    return None
