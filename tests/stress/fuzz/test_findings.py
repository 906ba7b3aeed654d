"""What fuzzing has found. In quadratic time, the large inputs would outlast the test's timeout many times over."""

import contextlib
import json

import pytest

from pillion.config.frontmatter import BadPage, parse
from pillion.config.template import Template
from pillion.policy.settings.files import BrokenSettings, Settings
from pillion.text import patch
from pillion.text.content import Text
from tests.kit.agent import Refusal
from tests.kit.client import Client, Refused
from tests.kit.device import Device
from tests.kit.model import Model

pytestmark = pytest.mark.slow


@pytest.mark.parametrize("piece", ['\\"', "/* "])
def test_settings_full_of_what_is_never_closed_are_refused(piece):
    with pytest.raises(BrokenSettings, match="line 1"):
        Settings.parse("file", piece.encode() * 1_000_000)


def test_an_endless_rule_for_paths_is_refused_and_a_long_command_is_not():
    def parsed(rule):
        return Settings.parse("file", json.dumps({"permissions": {"deny": [rule]}}, indent=1).encode())

    assert parsed(f"Bash({'[' * 1_000_000})").deny
    with pytest.raises(BrokenSettings, match="line 4: a rule for paths is longer"):
        parsed(f"Read({'[' * 1_000_000})")


def test_an_endless_list_of_tools_or_inline_command_names_its_line():
    with pytest.raises(BadPage, match="line 2: `tools` must be shorter"):
        parse(f"---\ntools: {'a(' * 30_000}\n---\n").names("tools")
    with pytest.raises(BadPage, match="line 2: an inline command is longer"):
        Template.of(f"\n!`{'$0 ' * 1_000_000}`")


def test_a_patch_whose_every_hunk_is_misplaced_applies():
    [file] = patch.parse("--- a/f\n+++ b/f\n" + "@@ -1 +1 @@\n-a\n+b\n" * 50_000)
    assert file.applied_to(Text("a\n" * 100_000)).raw == "b\n" * 50_000 + "a\n" * 50_000


def test_a_fault_after_unicode_line_breaks_names_a_line_that_the_file_has():
    with pytest.raises(BadPage, match="line 2: the frontmatter is nested"):
        parse("---\na: [" + "\u2028" * 9 + "[" * 30 + "\n---\n")


async def test_a_name_that_no_file_can_have_fails_nowhere_inside(project, editor, agent):
    await editor.open(name := "x" * 300, shown="text")
    with pytest.raises(Refusal):
        await agent.call("openFile", filePath=f"{name}y")
    assert not any("inside Pillion" in notice for notice in editor.notices)
    project.deny(f"Read(/{name})")
    await project.do("doctor")


async def test_cancelling_what_is_no_id_keeps_the_editor_connected(editor):
    editor.notify("$/cancelRequest", {"id": []})
    params = {"textDocument": {"uri": "none:"}, "position": {"line": 0, "character": 0}}
    assert "result" in await editor.request("textDocument/hover", params)


async def test_text_that_cannot_be_stored_or_passed_on_is_refused_by_name(project):
    with contextlib.closing(Model()) as model:
        for wish, cause in (
            ({"resume": "\udc80"}, "no session"),
            ({"options": {"append_system_prompt": "caf\udce9"}}, "not valid UTF-8"),
            ({"options": {"settings": ["\0"]}}, "no file can have that name"),
            ({"env": {"A": "\0"}}, "environment"),
        ):
            with pytest.raises(Refused, match=cause):
                await Client.open(project, model, **wish)
    with pytest.raises(Refused, match="no session"):
        await (await Device.pair(project)).call("sessions/interrupt", id="\ud800")
