"""The client's side of LSP, as the daemon speaks it to a checker."""

import asyncio
import json
import os
import uuid
from pathlib import Path
from typing import Any

from lsprotocol import types
from pygls.exceptions import JsonRpcException
from pygls.lsp.client import LanguageClient

from pillion_lsp.framing import Unreadable
from pillion_lsp.protocol.plain import plain_message

_RETRY_SECONDS = 0.5
_RETRY_CODES = (types.LSPErrorCodes.ContentModified, types.LSPErrorCodes.ServerCancelled)
# LSP's language ids, for the suffixes that are not their own id.
LANGUAGES = {
    ".py": "python",
    ".pyi": "python",
    ".rs": "rust",
    ".h": "c",
    ".cc": "cpp",
    ".hpp": "cpp",
    ".ts": "typescript",
    ".tsx": "typescriptreact",
    ".js": "javascript",
    ".jsx": "javascriptreact",
}


class CheckerError(Exception):
    """A failure after which the server has to be started again."""


def initialize_params(root: Path) -> types.InitializeParams:
    documents = types.TextDocumentClientCapabilities(
        publish_diagnostics=types.PublishDiagnosticsClientCapabilities(version_support=True, related_information=True),
        diagnostic=types.DiagnosticClientCapabilities(),
        document_symbol=types.DocumentSymbolClientCapabilities(hierarchical_document_symbol_support=True),
    )
    return types.InitializeParams(
        types.ClientCapabilities(types.WorkspaceClientCapabilities(workspace_folders=True), documents),
        os.getpid(),
        root_uri=root.as_uri(),
        workspace_folders=[types.WorkspaceFolder(root.as_uri(), root.name)],
    )


async def request(client: LanguageClient, method: str, params: object) -> Any:
    """Send a request, and repeat it while a server that is still loading says to. The caller must set a timeout."""
    while True:
        id = uuid.uuid4().hex
        try:
            # Shielded, since pygls cannot take a late answer to a request that was cancelled.
            return await asyncio.shield(client.protocol.send_request_async(method, params, msg_id=id))
        except JsonRpcException as error:
            if error.code not in _RETRY_CODES:
                raise
        except asyncio.CancelledError:
            client.protocol.notify(types.CANCEL_REQUEST, types.CancelParams(id))
            raise
        await asyncio.sleep(_RETRY_SECONDS)


def receive(client: LanguageClient, body: bytes | Unreadable) -> None:
    """Dispatch a message from the server.

    Messages stay plain JSON, since lsprotocol cannot read some servers' capabilities, ruff's among them.
    """
    try:
        data = json.loads(body if isinstance(body, bytes) else "")
        message: Any = client.protocol.structure_message(data) if "error" in data else plain_message(data)
    except (ValueError, LookupError, TypeError):
        raise CheckerError("it wrote something that is not LSP") from None
    client.protocol.handle_message(message)
