"""Why a request failed, whether to send it again, and what to tell the user if not."""

import random
import re
from collections.abc import Mapping
from dataclasses import dataclass

from pillion.agent.model.endpoint import Endpoint
from pillion.errors import PillionError

MAX_WAIT = 120.0  # Seconds before a retry, however long the server asks us to wait.
_DEFAULT_RETRIES = 6
_MIN_REPLY_TOKENS = 2000
_TOO_MANY_TOKENS = re.compile(r"max_tokens: \d+ > (\d{1,12})")
_NO_ROOM_TO_REPLY = re.compile(r"exceed context limit: (\d{1,12}) \+ \d+ > (\d{1,12})")


class TooLong(PillionError):
    """The request does not fit the model's context window. `tokens` and `limit` are set if the API gave them."""

    def __init__(self, cause: str) -> None:
        super().__init__(f"{cause}\nThe conversation is too large. Go back with /rewind, or start again with /clear.")
        found = re.search(r"(\d{1,12}) tokens > (\d{4,12})", cause)
        self.tokens = int(found[1]) if found else None
        self.limit = int(found[2]) if found else None


@dataclass(eq=False)
class Failure(Exception):
    """The failure of one attempt at a request. With no `status`, the connection or the stream broke."""

    cause: str
    status: int | None = None
    retry_after: float | None = None
    lasting: bool = False  # Trying again cannot help, whatever the status.
    passing: bool = False  # The server says to try again, whatever the status.
    request_id: str | None = None

    @property
    def may_pass(self) -> bool:
        """Whether the same request might succeed if it is sent again."""
        is_transient = self.status is None or self.status in (408, 409, 429) or self.status >= 500
        return not self.lasting and (self.passing or is_transient)

    @property
    def max_accepted_tokens(self) -> int | None:
        """The largest `max_tokens` that the API would accept, if the request failed because it asked for more."""
        if self.status != 400:
            return None
        if found := _TOO_MANY_TOKENS.search(self.cause):
            return int(found[1]) or None
        if found := _NO_ROOM_TO_REPLY.search(self.cause):
            prompt_tokens, window = int(found[1]), int(found[2])
            if window - prompt_tokens >= _MIN_REPLY_TOKENS:
                return window - prompt_tokens
        return None

    @property
    def is_overload(self) -> bool:
        return self.status == 529

    @property
    def is_unbound_thinking(self) -> bool:
        """Whether the API refused a thinking block that was written under another system prompt or other tools."""
        return self.status == 400 and "bound to a different conversation" in self.cause

    @property
    def is_bad_media(self) -> bool:
        """Whether the API refused an image or a PDF."""
        mentions_media = re.search(r"\b(images?|pdfs?|documents?)\b", self.cause, re.IGNORECASE)
        return self.status == 400 and bool(mentions_media) and not self.cause.startswith("tools.")

    @property
    def message_number(self) -> int | None:
        """The index of the message that the API found fault with, if it named one."""
        found = re.match(r"messages\.(\d{1,9})\.", self.cause)
        return int(found[1]) if found else None

    def delay(self, attempt: int) -> float:
        """The seconds to wait before the next attempt: what the server asked for, or else an exponential backoff."""
        if self.retry_after is not None:
            return min(self.retry_after, MAX_WAIT)
        return 0.5 * 2.0 ** min(attempt - 1, 6) * random.uniform(0.75, 1)

    def describe(self, endpoint: Endpoint) -> str:
        """The cause as one short line, with secrets hidden."""
        return " ".join(endpoint.redact(self.cause).split())[:500].rstrip(".")

    def explain(self, endpoint: Endpoint, model: str, attempts: int) -> PillionError:
        """The error to show when no more attempts will be made. It names the cause and the next step."""
        status = f" with status {self.status}" if self.status else ""
        tries = f" after {attempts} attempts" if attempts > 1 else ""
        request_id = f" ({self.request_id[:60]})" if self.request_id else ""
        cause = f"the request to {endpoint.host}{request_id} failed{status}{tries}: {self.describe(endpoint)}."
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
    setting = environment.get("PILLION_MAX_RETRIES", "").strip()
    if not setting:
        return _DEFAULT_RETRIES
    if not setting.isdecimal():
        raise PillionError("PILLION_MAX_RETRIES must be a whole number, 0 or more. Correct it, or unset it.")
    return int(setting)
