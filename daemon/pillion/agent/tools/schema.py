"""A tool's arguments as JSON Schema."""

import functools
from typing import Any


@functools.cache
def schema_of(shape: Any) -> dict[str, Any]:
    return dict(_lean(shape.model_json_schema()))


def _lean(schema: Any) -> Any:
    """Without the titles and null alternatives that pydantic adds, which every request would pay for."""
    if isinstance(schema, list):
        return [_lean(item) for item in schema]
    if not isinstance(schema, dict):
        return schema
    if len(options := [one for one in schema.get("anyOf", ()) if one != {"type": "null"}]) == 1:
        schema = options[0] | {key: value for key, value in schema.items() if key != "anyOf"}
    return {
        key: _lean(value)
        for key, value in schema.items()
        if not (key == "title" and isinstance(value, str)) and (key, value) != ("default", None)
    }
