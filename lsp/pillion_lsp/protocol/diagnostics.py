"""LSP diagnostics as the workspace keeps them. They stay plain JSON until then, since there can be thousands."""

import functools
from collections.abc import Iterable
from pathlib import Path
from typing import NotRequired

from lsprotocol import types
from typing_extensions import TypedDict

from pillion.policy.paths.identity import real_path_or_same
from pillion.text.buffer import Buffer, to_units
from pillion.workspace.diagnostics.model import Diagnostic, RelatedInformation, Severity
from pillion_lsp.protocol import convert
from pillion_lsp.protocol.convert import WireRange
from pillion_lsp.protocol.validation import converter, validate
from pillion_lsp.server import hunks


class _Location(TypedDict):
    uri: str
    range: WireRange


class _Related(TypedDict):
    location: _Location
    message: str


class WireDiagnostic(TypedDict):
    range: WireRange
    message: str
    severity: NotRequired[Severity | None]
    source: NotRequired[str | None]
    code: NotRequired[str | int | None]
    relatedInformation: NotRequired[list[_Related] | None]


def from_wire(items: Iterable[WireDiagnostic], buffer: Buffer | None, encoding: str) -> list[Diagnostic]:
    """Without a buffer, columns stay as they came."""
    found = []
    link_target = functools.cache(_link_target)
    for item in items:
        if item.get("source") in hunks.SOURCES:
            continue
        span = convert.from_wire(item["range"])
        if buffer and encoding != "utf-16":
            start, end = (
                (n, to_units(buffer.line(n), at, "utf-16")) for n, at in convert.clamped(buffer, span, encoding)
            )
            span = (start, end)
        related = tuple(
            RelatedInformation(path, one["location"]["range"]["start"]["line"], one["message"], link_target(path))
            for one in item.get("relatedInformation") or ()
            if (path := convert.to_path(one["location"]["uri"]))
        )
        code = None if item.get("code") is None else str(item["code"])
        severity = item.get("severity") or Severity.ERROR
        found.append(Diagnostic(span, item["message"], severity, item.get("source"), code, related))
    return found


def _link_target(path: Path) -> Path | None:
    real = real_path_or_same(path)
    return None if real == path else real


def from_typed(items: Iterable[types.Diagnostic], buffer: Buffer | None, encoding: str) -> list[Diagnostic]:
    return from_wire(
        validate(list[WireDiagnostic], [converter().unstructure(item) for item in items]), buffer, encoding
    )
