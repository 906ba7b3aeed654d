"""Why a request failed, whether to send it again, and what to tell the user if not."""

import random
import re
from collections.abc import Mapping
from dataclasses import dataclass

from pillion.agent.model.endpoint import Endpoint
from pillion.errors import PillionError

MAX_WAIT = 120.0
_USUAL_RETRIES = 6
_MIN_REPLY_TOKENS = 2000
_TOO_MANY_TOKENS = re.compile(r"max_tokens: \d+ > (\d{1,12})")
_NO_ROOM_TO_REPLY = re.compile(r"exceed context limit: (\d{1,12}) \+ \d+ > (\d{1,12})")


class TooLong(PillionError):
    """The request does not fit the model. The API may have said by how much."""

    def __init__(self, cause: str) -> None:
        super().__init__(f"{cause}\nThe conversation is too large. Go back with /rewind, or start again with /clear.")
        found = re.search(r"(\d{1,12}) tokens > (\d{4,12})", cause)
        self.tokens = int(found[1]) if found else None
        self.limit = int(found[2]) if found else None


@dataclass(eq=False)
class Failure(Exception):
    """One attempt's. With no status, the connection or the stream broke."""

    cause: str
    status: int | None = None
    retry_after: float | None = None
    lasting: bool = False
    passing: bool = False  # The server says to try again, whatever the status.
    request_id: str | None = None

    @property
    def may_pass(self) -> bool:
        is_usual = self.status is None or self.status in (408, 409, 429) or self.status >= 500
        return not self.lasting and (self.passing or is_usual)

    @property
    def most_tokens(self) -> int | None:
        """The `max_tokens` that would have been taken, if that was the fault."""
        if self.status == 400 and (found := _TOO_MANY_TOKENS.search(self.cause)):
            return int(found[1]) or None
        if self.status == 400 and (found := _NO_ROOM_TO_REPLY.search(self.cause)):
            return room if (room := int(found[2]) - int(found[1])) >= _MIN_REPLY_TOKENS else None
        return None

    @property
    def is_overload(self) -> bool:
        return self.status == 529

    @property
    def is_unbound_thinking(self) -> bool:
        return self.status == 400 and "bound to a different conversation" in self.cause

    @property
    def is_bad_media(self) -> bool:
        is_named = re.search(r"\b(images?|pdfs?|documents?)\b", self.cause, re.IGNORECASE)
        return self.status == 400 and bool(is_named) and not self.cause.startswith("tools.")

    @property
    def message_number(self) -> int | None:
        return int(found[1]) if (found := re.match(r"messages\.(\d{1,9})\.", self.cause)) else None

    def delay(self, attempt: int) -> float:
        if self.retry_after is not None:
            return min(self.retry_after, MAX_WAIT)
        return 0.5 * 2.0 ** min(attempt - 1, 6) * random.uniform(0.75, 1)

    def describe(self, endpoint: Endpoint) -> str:
        return " ".join(endpoint.redact(self.cause).split())[:500].rstrip(".")

    def explain(self, endpoint: Endpoint, model: str, attempts: int) -> PillionError:
        status = f" with status {self.status}" if self.status else ""
        tries = f" after {attempts} attempts" if attempts > 1 else ""
        which = f" ({self.request_id[:60]})" if self.request_id else ""
        cause = f"the request to {endpoint.host}{which} failed{status}{tries}: {self.describe(endpoint)}."
        if self.status == 413 or "prompt is too long" in self.cause or _NO_ROOM_TO_REPLY.search(self.cause):
            return TooLong(cause)
        return PillionError(f"{cause}\n{self._next_step(endpoint, model)}")

    def _next_step(self, endpoint: Endpoint, model: str) -> str:
        match self.status:
            case None:
                proxy = ", the proxy" if endpoint.proxy else ""
                return f"Check the network{proxy} and ANTHROPIC_BASE_URL, then try again."
            case 401:
                return f"Check {endpoint.origin}. `pillion login` stores a new key."
            case 402:
                return "Check the account's billing."
            case 403:
                return f"Check that {endpoint.origin} may use {model}."
            case 404:
                return f"Check the model's name, {model}, and ANTHROPIC_BASE_URL, which should not end in /v1."
            case 429:
                return "Wait and try again, or check the account's rate and spending limits."
            case 529:
                return "Try again later, or name another model with --model or --fallback-model."
            case status if status < 400:
                return "Redirects are not followed. Set ANTHROPIC_BASE_URL to the final address."
        return "Try again later." if self.status >= 500 else "If it happens again, go back with /rewind."


def allowed_retries(environment: Mapping[str, str]) -> int:
    if not (setting := environment.get("PILLION_MAX_RETRIES", "").strip()):
        return _USUAL_RETRIES
    if not setting.isdecimal():
        raise PillionError("PILLION_MAX_RETRIES must be a whole number, 0 or more. Correct it, or unset it.")
    return int(setting)
