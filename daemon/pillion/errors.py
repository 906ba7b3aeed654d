"""The one kind of error that is meant for people."""

TYPE_CHECKING = False  # The shim imports this module, and `typing` would slow its start.
if TYPE_CHECKING:
    from pydantic import ValidationError


class PillionError(Exception):
    """A refusal whose message names the thing, the cause and, where there is one, the next step."""


def describe_invalid(error: "ValidationError") -> str:
    """What is wrong with a message's fields, without quoting their values."""
    faults = [f"{'.'.join(map(str, fault['loc'])) or 'arguments'}: {fault['msg']}" for fault in error.errors()[:3]]
    return "; ".join(faults)
