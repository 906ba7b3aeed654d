"""Public names, one a line. More may be found than were promised, but never fewer."""

import os
from pathlib import Path

HERE = Path(__file__).parent
IS_RECORDING = os.environ.get("PROMISE") == "1"
# Their keys are data, or another API's.
_OPAQUE = ("answers", "content", "input", "metadata", "told", "tool_input", "tools", "modelUsage")
_KINDS = {bool: "boolean", int: "number", float: "number", str: "string", list: "array", dict: "object"}
_NEEDS = " needs only:"


def keeps(name, found):
    found = set(found)
    file = HERE / f"{name}.txt"
    promised = set(file.read_text().splitlines()) if file.exists() or not IS_RECORDING else set()
    if IS_RECORDING:
        file.write_text("".join(f"{line}\n" for line in sorted(promised | set(found))))
    needs = {at: set(names.split()) for at, is_need, names in (line.partition(_NEEDS) for line in found) if is_need}

    def needs_no_more(line):
        at, is_need, names = line.partition(_NEEDS)
        return is_need and at in needs and needs[at] <= set(names.split())

    broken = sorted(line for line in promised - set(found) if not needs_no_more(line))
    assert not broken, f"promised in {file.name}, and gone (see docs/reference/compatibility.md):\n" + "\n".join(broken)


def shape(value, at):
    """Each path in a JSON value, and the kind of what is there."""
    yield at
    if value is not None:
        yield f"{at}: {_KINDS[type(value)]}"
    if not at.endswith(tuple(f".{key}" for key in _OPAQUE)):
        for key, inner in value.items() if isinstance(value, dict) else ():
            yield from shape(inner, f"{at}.{key}")
        for inner in value if isinstance(value, list) else ():
            yield from shape(inner, f"{at}[]")


def accepted(schema, at, top=None):
    """What a JSON Schema lets a caller send. To require more is a removal too."""
    top = top or schema
    if "$ref" in schema:
        schema = top["$defs"][schema["$ref"].rpartition("/")[2]]
    yield at
    kinds = schema.get("type", [])
    yield from (f"{at}: {kind}" for kind in ([kinds] if isinstance(kinds, str) else kinds))
    yield from (f"{at} = {value}" for value in schema.get("enum", ()))
    if "properties" in schema:
        yield f"{at} needs only: {' '.join(sorted(schema.get('required', ())))}".rstrip()
    for key, inner in schema.get("properties", {}).items():
        yield from accepted(inner, f"{at}.{key}", top)
    for inner in schema.get("anyOf", ()):
        yield from accepted(inner, at, top)
    if isinstance(schema.get("items"), dict):
        yield from accepted(schema["items"], f"{at}[]", top)
