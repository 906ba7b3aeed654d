"""LSP's lifecycle and document messages."""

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
    client = session.client
    buffers = recent or RecentBuffers()
    client.will_edit.connect(buffers.before_edit)
    folders: list[str] = []
    bases: dict[str, Any] = {}
    link_targets: dict[str, list[str]] = {}

    def mirror_of(uri: str) -> BufferSync | None:
        found = session.find(uri)
        return found[0].documents.mirror(found[1]) if found else None

    def mirror_at_save(uri: str) -> BufferSync | None:
        """The editor writes to wherever its name for the file leads now."""
        if found := session.find(uri):
            found[0].documents.follow_name(found[1], is_saving=True)
        return mirror_of(uri)

    @server.feature(types.INITIALIZE)
    def initialize(params: types.InitializeParams) -> None:
        encoding = server.workspace.position_encoding
        client.habits = Capabilities.of(params, str(getattr(encoding, "value", encoding)))
        folders[:] = [folder.uri for folder in params.workspace_folders or ()] or [server.workspace.root_uri or ""]

    @server.feature(types.INITIALIZED)
    def initialized(_: types.InitializedParams) -> None:
        for uri in folders:
            session.add_folder(uri)

    @server.feature(types.WORKSPACE_DID_CHANGE_WORKSPACE_FOLDERS)
    def folders_changed(params: types.DidChangeWorkspaceFoldersParams) -> None:
        for folder in params.event.added:
            session.add_folder(folder.uri)
        for folder in params.event.removed:
            session.remove_folder(folder.uri)

    @server.feature(messages.BASE)
    def base(params: Any) -> None:
        bases[params["uri"]] = params

    @server.feature(messages.ENCODING)
    def encoding_reported(params: Any) -> None:
        report = validate(_Encoding, params)
        if document := client.documents.get(report["uri"]):
            document.reported_encoding = codec_named(report["encoding"])
            look_for_reload(document)

    def look_for_reload(document: Document) -> None:
        """An editor that reads its file again in another encoding may send the text before or after the report."""
        has_new_encoding = document.reported_encoding not in (None, document.encoding)
        if (has_new_encoding or (document.is_base_guessed and not document.is_dirty)) and (
            mirror := mirror_of(document.uri)
        ):
            mirror.look()

    @server.feature(messages.LINK_TARGETS)
    def targets(params: Any) -> None:
        told = validate(_LinkTargets, params)
        link_targets[told["uri"]] = told["paths"]

    @server.feature(types.TEXT_DOCUMENT_DID_OPEN)
    def opened(params: types.DidOpenTextDocumentParams) -> None:
        item = params.text_document
        document = Document(client, item.uri, convert.to_path(item.uri), item.text, item.version)
        document.language = str(getattr(item.language_id, "value", item.language_id))
        for target in link_targets.pop(item.uri, ()):
            document.remember(Path(target))
        if kept := bases.pop(item.uri, None):
            document.base, document.base_digest = kept["text"].split("\n"), kept.get("digest", "")
            document.encoding = document.reported_encoding = codec_named(kept.get("encoding") or "")
        if earlier := client.documents.get(item.uri):
            buffers.closed(earlier)
        buffers.opened(document)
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
            found[0].documents.edit(document, edits, client.habits.encoding)
            look_for_reload(document)
        else:
            for span, text in edits:
                document.buffer.edit(span, text, client.habits.encoding)
        session.painter.typed_in(document)

    @server.feature(types.TEXT_DOCUMENT_DID_CLOSE)
    def closed(params: types.DidCloseTextDocumentParams) -> None:
        if document := client.documents.get(params.text_document.uri):
            buffers.closed(document)
        session.close_document(params.text_document.uri)

    @server.feature(types.TEXT_DOCUMENT_WILL_SAVE)
    def will_save(params: types.WillSaveTextDocumentParams) -> None:
        if mirror := mirror_at_save(params.text_document.uri):
            mirror.before_save()

    @server.feature(types.TEXT_DOCUMENT_WILL_SAVE_WAIT_UNTIL)
    def will_save_and_waits(params: types.WillSaveTextDocumentParams) -> list[types.TextEdit]:
        """The last chance to read what the save is about to replace."""
        will_save(params)
        return []

    @server.feature(types.TEXT_DOCUMENT_DID_SAVE, types.SaveOptions(include_text=False))
    def saved(params: types.DidSaveTextDocumentParams) -> None:
        if mirror := mirror_at_save(params.text_document.uri):
            mirror.after_save()
            workspace, its_document = session.require(params.text_document.uri)
            assert its_document.path
            buffers.saved(its_document)
            workspace.documents.saved(its_document.path)
        elif document := client.documents.get(params.text_document.uri):
            document.base = document.buffer.lines
