"""The VS Code extension's types have the same fields as the daemon's."""

import re

import pytest

from pillion.protocol import plugins
from pillion_lsp.protocol import messages, payloads
from pillion_lsp.server import plugin, sync
from tests.kit.programs import CHECKOUT

SOURCE = (CHECKOUT / "extension/vscode/src/protocol.ts").read_text()
INTERFACES = {
    "WireHunk": plugins.PluginHunk,
    "FileHunks": plugins.FileHunks,
    "Status": plugins.PluginStatus,
    "Answer": plugin._Answer,
    "Mention": plugin._Send,
    "Turn": plugins.PluginTurn,
    "Sides": plugins.Sides,
}
# The object types that a message's declaration spells out: its params, then its result.
INLINE_TYPES = {
    messages.SELECTION: [plugin._Selection],
    messages.DIAGNOSTICS: [plugin._Diagnostics],
    messages.ENCODING: [sync._Encoding],
    messages.EDIT: [plugin._Edit],
    messages.TEXT: [plugin._Place],
    messages.SEND: [payloads.SendResult],
    messages.ASK: [plugin._Ask, payloads.AskResult],
    messages.MERGED: [payloads.MergedParams],
    messages.SAVE: [payloads.SaveParams],
}


def inline_fields(typescript):
    return [set(re.findall(r"(\w+)\??:", body)) for body in re.findall(r"\{(.*?)\}", typescript)]


def python_fields(typed_dict):
    return typed_dict.__required_keys__ | typed_dict.__optional_keys__


def interface_body(name):
    return re.search(rf"^export interface {name} \{{\n(.*?)^\}}", SOURCE, re.MULTILINE | re.DOTALL)[1]


def test_every_interface_is_compared():
    assert set(re.findall(r"^export interface (\w+)", SOURCE, re.MULTILINE)) == set(INTERFACES)


@pytest.mark.parametrize("name", INTERFACES)
def test_an_interface_has_the_daemons_fields(name):
    assert set(re.findall(r"^  (\w+)\??:", interface_body(name), re.MULTILINE)) == python_fields(INTERFACES[name])


def test_a_withheld_file_has_the_daemons_fields():
    assert inline_fields(interface_body("Status")) == [python_fields(plugins.WithheldFile)]


def test_the_types_inside_messages_have_the_daemons_fields():
    declarations = re.findall(r'Type<(.*\{.*)>\("(pillion/\w+)"\)', SOURCE)
    found = {method: inline_fields(types) for types, method in declarations}
    assert found == {method: [python_fields(shape) for shape in shapes] for method, shapes in INLINE_TYPES.items()}
