"""Inputs that once took quadratic time. At these sizes they would outlast the test's timeout many times over."""

import json

import pytest

from pillion.config.frontmatter import BadPage, parse
from pillion.config.template import Template
from pillion.policy.settings import BrokenSettings, Settings
from pillion.text import patch
from pillion.text.content import Text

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
