"""Checking the arguments that pygls does not know the types of."""

from typing import TypeVar

from pydantic import TypeAdapter, ValidationError
from pygls.exceptions import JsonRpcInvalidParams

from pillion.errors import describe_invalid

T = TypeVar("T")


def checked(shape: TypeAdapter[T], value: object) -> T:
    try:
        return shape.validate_python(value)
    except ValidationError as error:
        raise JsonRpcInvalidParams(describe_invalid(error)) from None
