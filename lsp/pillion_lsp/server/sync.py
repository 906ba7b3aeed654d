"""LSP's lifecycle and document messages, which keep the workspace's buffers equal to the editor's."""

from pathlib import Path
from typing import Any

from lsprotocol import types
from pygls.lsp.server import LanguageServer
from typing_extensions import TypedDict

from pillion.text.encodings import codec_named
from pillion.workspace.buffers.buffer_sync import BufferSync
from pillion.workspace.buffers.document import Document
from pillion_lsp.protocol import convert, messages
from pillion_lsp.protocol.validation import validate
from pillion_lsp.server.capabilities import Capabilities
from pillion_lsp.server.recent_buffers import RecentBuffers
from pillion_lsp.server.session import Session


class _LinkTargets(TypedDict):
    uri: str
    paths: list[str]


class _Encoding(TypedDict):
    uri: str
    encoding: str


def register(server: LanguageServer, session: Session, recent: RecentBuffers | None = None) -> None:
    """Add the handlers of these messages to one editor's server."""
    client = session.client
    recent_buffers = recent or RecentBuffers()
    client.will_edit.connect(recent_buffers.before_edit)
    initial_folders: list[str] = []
    # When the shim replays a document to a new daemon, these two arrive just before its `didOpen`. Both are by URI.
    replayed_bases: dict[str, Any] = {}
    replayed_link_targets: dict[str, list[str]] = {}

    def buffer_sync_of(uri: str) -> BufferSync | None:
        if not (found := session.find(uri)):
            return None
        workspace, document = found
        return workspace.documents.sync_of(document)

    def buffer_sync_for_save(uri: str) -> BufferSync | None:
        """Resolve the buffer's name again first, since the editor writes to wherever that name leads now."""
        if found := session.find(uri):
            workspace, document = found
            workspace.documents.follow_name(document, is_saving=True)
        return buffer_sync_of(uri)

    def check_for_reload(document: Document) -> None:
        """Compare the buffer with its file if the editor may have read the file again.

        An editor that does so in another encoding may send the text before or after it reports the encoding.
        """
        has_new_encoding = document.reported_encoding not in (None, document.encoding)
        may_have_reloaded = has_new_encoding or (document.is_base_guessed and not document.is_dirty)
        if may_have_reloaded and (buffer_sync := buffer_sync_of(document.uri)):
            buffer_sync.check_file()

    @server.feature(types.INITIALIZE)
    def initialize(params: types.InitializeParams) -> None:
        encoding = server.workspace.position_encoding
        client.capabilities = Capabilities.of(params, str(getattr(encoding, "value", encoding)))
        if params.workspace_folders:
            initial_folders[:] = [folder.uri for folder in params.workspace_folders]
        else:
            initial_folders[:] = [server.workspace.root_uri or ""]

    @server.feature(types.INITIALIZED)
    def initialized(_: types.InitializedParams) -> None:
        for uri in initial_folders:
            session.add_folder(uri)

    @server.feature(types.WORKSPACE_DID_CHANGE_WORKSPACE_FOLDERS)
    def folders_changed(params: types.DidChangeWorkspaceFoldersParams) -> None:
        for folder in params.event.added:
            session.add_folder(folder.uri)
        for folder in params.event.removed:
            session.remove_folder(folder.uri)

    @server.feature(messages.BASE)
    def base_replayed(params: Any) -> None:
        replayed_bases[params["uri"]] = params

    @server.feature(messages.ENCODING)
    def encoding_reported(params: Any) -> None:
        report = validate(_Encoding, params)
        if document := client.documents.get(report["uri"]):
            document.reported_encoding = codec_named(report["encoding"])
            check_for_reload(document)

    @server.feature(messages.LINK_TARGETS)
    def link_targets_replayed(params: Any) -> None:
        report = validate(_LinkTargets, params)
        replayed_link_targets[report["uri"]] = report["paths"]

    @server.feature(types.TEXT_DOCUMENT_DID_OPEN)
    def opened(params: types.DidOpenTextDocumentParams) -> None:
        item = params.text_document
        document = Document(client, item.uri, convert.to_path(item.uri), item.text, item.version)
        document.language = str(getattr(item.language_id, "value", item.language_id))
        for target in replayed_link_targets.pop(item.uri, ()):
            document.remember(Path(target))
        if base := replayed_bases.pop(item.uri, None):
            document.base = base["text"].split("\n")
            document.base_digest = base.get("digest", "")
            document.encoding = document.reported_encoding = codec_named(base.get("encoding") or "")
        if earlier := client.documents.get(item.uri):
            recent_buffers.closed(earlier)
        recent_buffers.opened(document)
        session.open(document)

    @server.feature(types.TEXT_DOCUMENT_DID_CHANGE)
    def changed(params: types.DidChangeTextDocumentParams) -> None:
        if not (document := client.documents.get(params.text_document.uri)):
            return
        document.version = params.text_document.version
        edits = [
            (convert.unclamped(change.range) if hasattr(change, "range") else None, change.text)
            for change in params.content_changes
        ]
        if found := session.find(document.uri):
            workspace, _ = found
            workspace.documents.edit(document, edits, client.capabilities.encoding)
            check_for_reload(document)
        else:
            for span, text in edits:
                document.buffer.edit(span, text, client.capabilities.encoding)
        session.publisher.typed_in(document)

    @server.feature(types.TEXT_DOCUMENT_DID_CLOSE)
    def closed(params: types.DidCloseTextDocumentParams) -> None:
        if document := client.documents.get(params.text_document.uri):
            recent_buffers.closed(document)
        session.close_document(params.text_document.uri)

    @server.feature(types.TEXT_DOCUMENT_WILL_SAVE)
    def will_save(params: types.WillSaveTextDocumentParams) -> None:
        if buffer_sync := buffer_sync_for_save(params.text_document.uri):
            buffer_sync.before_save()

    @server.feature(types.TEXT_DOCUMENT_WILL_SAVE_WAIT_UNTIL)
    def will_save_and_waits(params: types.WillSaveTextDocumentParams) -> list[types.TextEdit]:
        """Read what the save is about to replace. The editor waits for this reply, so it is the last chance."""
        will_save(params)
        return []

    @server.feature(types.TEXT_DOCUMENT_DID_SAVE, types.SaveOptions(include_text=False))
    def saved(params: types.DidSaveTextDocumentParams) -> None:
        uri = params.text_document.uri
        if buffer_sync := buffer_sync_for_save(uri):
            buffer_sync.after_save()
            workspace, document = session.require(uri)
            assert document.path
            recent_buffers.saved(document)
            workspace.documents.saved(document.path)
        elif unsynced := client.documents.get(uri):
            unsynced.base = unsynced.buffer.lines
