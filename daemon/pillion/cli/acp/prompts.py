"""From what an editor sends to what a session takes."""

import json
import os
import re
from collections.abc import Sequence
from urllib.parse import unquote, urlsplit

from acp import RequestError, schema

from pillion import limits

INVALID_PARAMS = -32602
_MAX_PROMPT_LENGTH = 10 * limits.MB
_LINES = re.compile(r"L(\d+)(?:[:-]L?(\d+))?")


def prompt_text(blocks: Sequence[object]) -> str:
    """A file becomes a mention, never the text that the editor sent along, so that it passes the gate."""
    text = ""
    for block in blocks:
        match block:
            case schema.TextContentBlock():
                text += "\n" * bool(text and not text[-1].isspace() and block.text[:1].strip()) + block.text
            case schema.ResourceContentBlock():
                text += " " * bool(text[-1:].strip()) + f"{_mention(block.uri)} "
            case schema.EmbeddedResourceContentBlock() if block.resource.uri.startswith("file:"):
                text += " " * bool(text[-1:].strip()) + f"{_mention(block.resource.uri)} "
            case _:
                raise RequestError(INVALID_PARAMS, "A prompt can hold text and files. Save this, and mention its file.")
    if len(text) > _MAX_PROMPT_LENGTH:
        raise RequestError(INVALID_PARAMS, "The prompt is over the limit of 10 MB. Put it in a file, and mention that.")
    return text.strip()


def _mention(uri: str) -> str:
    if not uri.startswith("file:"):
        return uri
    parts = urlsplit(uri)
    path, lines = unquote(parts.path), _LINES.fullmatch(parts.fragment)
    quoted = f'"{path}"' if re.search(r"[\s#]|[.,;:!?)]$", path) else path
    if quoted != path and ('"' in path or "\n" in path):  # No mention can spell it. The model can still Read it.
        return json.dumps(path, ensure_ascii=False)
    return f"@{quoted}#L{lines[1]}-{lines[2] or lines[1]}" if lines else f"@{quoted}"


def folder(path: str) -> str:
    if not os.path.isabs(path):
        raise RequestError(INVALID_PARAMS, f"{path} is not an absolute path.")
    return path


def server_config(servers: Sequence[object]) -> str:
    """The editor's MCP servers, as `--mcp-config` would give them."""
    found: dict[str, object] = {}
    for one in servers:
        match one:
            case schema.McpServerStdio():
                variables = {variable.name: variable.value for variable in one.env}
                found[one.name] = {"command": one.command, "args": one.args, "env": variables}
            case schema.HttpMcpServer() | schema.SseMcpServer():
                headers = {header.name: header.value for header in one.headers}
                found[one.name] = {"type": one.type, "url": one.url, "headers": headers}
    return json.dumps({"mcpServers": found})
