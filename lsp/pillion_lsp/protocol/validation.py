"""Turning JSON into typed values: pygls's way for LSP's messages, and pydantic's for ours."""

import functools
from typing import Any, TypeVar

from pydantic import TypeAdapter, ValidationError
from pygls.exceptions import JsonRpcInvalidParams
from pygls.protocol import default_converter

from pillion.errors import describe_invalid

T = TypeVar("T")

converter = functools.cache(default_converter)  # Making one takes 30 ms, so every connection shares it.


@functools.cache
def _adapter(shape: Any) -> TypeAdapter[Any]:
    return TypeAdapter(shape)


def validate(shape: type[T], value: object) -> T:
    """Return `value` as a `shape`, or raise JSON-RPC's "invalid params" error with the reason."""
    try:
        result: T = _adapter(shape).validate_python(value)  # type: ignore[arg-type]
    except ValidationError as error:
        raise JsonRpcInvalidParams(describe_invalid(error)) from None
    return result
