"""Navigation queries as LSP requests, and the several shapes of their answers as locations."""

from collections.abc import Iterator
from typing import Any

from lsprotocol import types

from pillion.errors import PillionError
from pillion.workspace.diagnostics.navigation import Location, NavigationQuery, QueryKind
from pillion_lsp.protocol import convert

_KINDS = {kind.value: kind.name.lower() for kind in types.SymbolKind}


def request_for(query: NavigationQuery) -> tuple[str, object]:
    """The LSP method and params that ask a query."""
    document = types.TextDocumentIdentifier(query.path.as_uri())
    position = types.Position(*query.position)
    method = f"textDocument/{query.topic}"
    match query.topic:
        case QueryKind.ALL_SYMBOLS:
            return types.WORKSPACE_SYMBOL, types.WorkspaceSymbolParams(query.query)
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


def locations_in(answer: Any, query: NavigationQuery) -> list[Location]:
    """Read a server's answer. A hover becomes one location, at the queried position, that carries the text."""
    try:
        if answer and query.topic is QueryKind.HOVER:
            blocks = [block if isinstance(block, str) else block["value"] for block in _as_list(answer["contents"])]
            text = "\n\n".join(blocks)
            return [Location(query.path, query.position, text)] if text.strip() else []
        return [location for item in _as_list(answer) for location in _locations(item, query, "")]
    except (LookupError, TypeError, ValueError, AttributeError, RecursionError):
        raise PillionError("its answer is not LSP") from None


def _locations(item: Any, query: NavigationQuery, parent_name: str) -> Iterator[Location]:
    """Read a `Location`, `LocationLink`, `SymbolInformation` or `DocumentSymbol`, and then its children."""
    target = item.get("location", item)
    uri = target.get("uri") or target.get("targetUri")
    span = target.get("targetSelectionRange") or target.get("selectionRange") or target.get("range")
    position = (int(span["start"]["line"]), int(span["start"]["character"])) if span else (0, 0)
    container = parent_name or item.get("containerName")
    name = ".".join(part for part in (container, item.get("name")) if part)
    path = convert.to_path(uri) if uri else query.path
    if path:
        label = f"{_KINDS.get(item.get('kind'), 'symbol')} {name}" if name else ""
        yield Location(path, position, label)
    for child in item.get("children") or ():
        yield from _locations(child, query, name)


def _as_list(value: Any) -> list[Any]:
    if isinstance(value, list):
        return value
    return [value] if value else []
