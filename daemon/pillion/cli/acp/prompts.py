"""Converting what an editor sends (prompts, folders and MCP servers) into what a session takes."""

import json
import os
import re
from collections.abc import Sequence
from urllib.parse import unquote, urlsplit

from acp import RequestError, schema

from pillion import limits
from pillion.protocol.errors import ErrorCode

_MAX_PROMPT_LENGTH = 10 * limits.MB
_LINE_RANGE = re.compile(r"L(\d+)(?:[:-]L?(\d+))?")
_NEEDS_QUOTES = re.compile(r"[\s#]|[.,;:!?)]$")


def invalid_params(message: str) -> RequestError:
    return RequestError(ErrorCode.INVALID_PARAMS.value, message)


def prompt_text(blocks: Sequence[object]) -> str:
    """Join a prompt's blocks into one text.

    A file becomes a mention, and any content that the editor sent with it is dropped, so that the file passes the gate.
    """
    text = ""
    for block in blocks:
        match block:
            case schema.TextContentBlock():
                if text[-1:].strip() and block.text[:1].strip():  # Two words would run together.
                    text += "\n"
                text += block.text
            case schema.ResourceContentBlock():
                text = _with_mention(text, block.uri)
            case schema.EmbeddedResourceContentBlock() if block.resource.uri.startswith("file:"):
                text = _with_mention(text, block.resource.uri)
            case _:
                raise invalid_params("A prompt can hold text and files. Save this, and mention its file.")
    if len(text) > _MAX_PROMPT_LENGTH:
        raise invalid_params("The prompt is over the limit of 10 MB. Put it in a file, and mention that.")
    return text.strip()


def _with_mention(text: str, uri: str) -> str:
    separator = " " if text[-1:].strip() else ""
    return f"{text}{separator}{_mention(uri)} "


def _mention(uri: str) -> str:
    if not uri.startswith("file:"):
        return uri
    split_uri = urlsplit(uri)
    path = unquote(split_uri.path)
    if _NEEDS_QUOTES.search(path):
        if '"' in path or "\n" in path:  # No mention can spell this path, but the model can still Read it.
            return json.dumps(path, ensure_ascii=False)
        path = f'"{path}"'
    if lines := _LINE_RANGE.fullmatch(split_uri.fragment):
        first, last = lines.groups()
        return f"@{path}#L{first}-{last or first}"
    return f"@{path}"


def folder(path: str) -> str:
    """Check that a folder which the editor names is absolute, as ACP requires."""
    if not os.path.isabs(path):
        raise invalid_params(f"{path} is not an absolute path.")
    return path


def server_config(servers: Sequence[object]) -> str:
    """The editor's MCP servers, as `--mcp-config` would give them."""
    configs: dict[str, object] = {}
    for server in servers:
        match server:
            case schema.McpServerStdio():
                variables = {variable.name: variable.value for variable in server.env}
                configs[server.name] = {"command": server.command, "args": server.args, "env": variables}
            case schema.HttpMcpServer() | schema.SseMcpServer():
                headers = {header.name: header.value for header in server.headers}
                configs[server.name] = {"type": server.type, "url": server.url, "headers": headers}
    return json.dumps({"mcpServers": configs})
