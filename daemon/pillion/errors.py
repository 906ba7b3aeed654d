"""The error type whose messages are shown to users."""

TYPE_CHECKING = False  # The shim imports this module, and `typing` would slow its start.
if TYPE_CHECKING:
    from pydantic import ValidationError


class PillionError(Exception):
    """A refusal whose message names the thing, the cause and, where there is one, the next step."""


def describe_invalid(error: "ValidationError") -> str:
    """Say what is wrong with up to three of a message's fields, without quoting their values."""
    problems = []
    for problem in error.errors()[:3]:
        field = ".".join(map(str, problem["loc"])) or "arguments"
        problems.append(f"{field}: {problem['msg']}")
    return "; ".join(problems)
