"""Questions about code as LSP requests, and the several shapes of their answers."""

from collections.abc import Iterator
from typing import Any

from lsprotocol import types

from pillion.errors import PillionError
from pillion.workspace.diagnostics.navigation import Location, NavigationQuery, QueryKind
from pillion_lsp.protocol import convert

_KINDS = {kind.value: kind.name.lower() for kind in types.SymbolKind}


def request_for(inquiry: NavigationQuery) -> tuple[str, object]:
    document, position = types.TextDocumentIdentifier(inquiry.path.as_uri()), types.Position(*inquiry.position)
    method = f"textDocument/{inquiry.topic}"
    match inquiry.topic:
        case QueryKind.ALL_SYMBOLS:
            return types.WORKSPACE_SYMBOL, types.WorkspaceSymbolParams(inquiry.query)
        case QueryKind.FILE_SYMBOLS:
            return method, types.DocumentSymbolParams(document)
        case QueryKind.REFERENCES:
            return method, types.ReferenceParams(types.ReferenceContext(True), document, position)
        case QueryKind.HOVER:
            return method, types.HoverParams(document, position)
        case QueryKind.DEFINITION:
            return method, types.DefinitionParams(document, position)
        case QueryKind.TYPE:
            return method, types.TypeDefinitionParams(document, position)
        case QueryKind.IMPLEMENTATION:
            return method, types.ImplementationParams(document, position)


def locations_in(answer: Any, inquiry: NavigationQuery) -> list[Location]:
    try:
        if answer and inquiry.topic is QueryKind.HOVER:
            text = "\n\n".join(one if isinstance(one, str) else one["value"] for one in _as_list(answer["contents"]))
            return [Location(inquiry.path, inquiry.position, text)] * bool(text.strip())
        return [spot for item in _as_list(answer) for spot in _locations(item, inquiry, "")]
    except (LookupError, TypeError, ValueError, AttributeError, RecursionError):
        raise PillionError("its answer is not LSP") from None


def _locations(item: Any, inquiry: NavigationQuery, within: str) -> Iterator[Location]:
    where = item.get("location", item)
    uri = where.get("uri") or where.get("targetUri")
    span = where.get("targetSelectionRange") or where.get("selectionRange") or where.get("range")
    position = (int(span["start"]["line"]), int(span["start"]["character"])) if span else (0, 0)
    name = ".".join(filter(None, (within or item.get("containerName"), item.get("name"))))
    if path := convert.to_path(uri) if uri else inquiry.path:
        yield Location(path, position, name and f"{_KINDS.get(item.get('kind'), 'symbol')} {name}")
    for child in item.get("children") or ():
        yield from _locations(child, inquiry, name)


def _as_list(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value] if value else []
