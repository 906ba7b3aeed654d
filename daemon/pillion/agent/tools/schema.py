"""A tool's arguments as JSON Schema."""

import functools
from typing import Any


@functools.cache
def schema_of(shape: Any) -> dict[str, Any]:
    """The JSON Schema of the pydantic model `shape`, in its shortest form."""
    return dict(_simplified(shape.model_json_schema()))


def _simplified(schema: Any) -> Any:
    """Remove the titles, null alternatives and null defaults that pydantic adds, which every request would pay for."""
    if isinstance(schema, list):
        return [_simplified(item) for item in schema]
    if not isinstance(schema, dict):
        return schema
    alternatives = [option for option in schema.get("anyOf", ()) if option != {"type": "null"}]
    if len(alternatives) == 1:
        schema = alternatives[0] | {key: value for key, value in schema.items() if key != "anyOf"}
    simplified = {}
    for key, value in schema.items():
        is_title = key == "title" and isinstance(value, str)  # A property may also be called "title".
        is_null_default = key == "default" and value is None
        if not (is_title or is_null_default):
            simplified[key] = _simplified(value)
    return simplified
