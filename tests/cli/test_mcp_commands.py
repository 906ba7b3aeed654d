import json
import sys
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from pillion.text import jsonc
from pillion.text.jsonc_edit import with_member, without_member

CRUDE = Path(__file__).parents[1] / "kit/crude_server.py"


@pytest.mark.slow
async def test_adding_and_removing_leave_the_rest_of_a_file_alone(project):
    before = '\ufeff{\r\n\t// Ours.\r\n\t"mcpServers": {\r\n\t\t"old": {"command": "x"} // Keep.\r\n\t}\r\n}\r\n'
    project.write(".mcp.json", before)

    await project.do("mcp", "add", "-s", "project", "docs", "https://example.invalid/mcp", "-H", "Authorization: ${T}")

    added = jsonc.loads(project.read(".mcp.json")[1:])["mcpServers"]["docs"]
    assert added == {"type": "http", "url": "https://example.invalid/mcp", "headers": {"Authorization": "${T}"}}
    assert [(one["name"], one["status"]) for one in await project.json("mcp", "list", "--check")] == [
        ("old", "untrusted"),
        ("docs", "untrusted"),
    ]
    await project.do("mcp", "remove", "docs")
    assert project.read(".mcp.json") == before


@pytest.mark.slow
async def test_a_local_server_is_private_and_can_be_tried(project):
    await project.do("mcp", "add", "crude", "-e", "TOKEN=CANARY=1", "--", sys.executable, "-S", CRUDE)
    await project.do("mcp", "add", "dead", "--", "false")

    outcome = await project.run("mcp", "list", "--check", "--json", env={"MCP_TIMEOUT": "120000"})

    crude, dead = json.loads(outcome.out)
    assert (outcome.status, outcome.err) == (1, "")
    assert (crude["status"], crude["remark"], dead["remark"]) == ("connected", "7 tools", "it exited with code 1")
    assert Path(crude["origin"].rpartition(":")[0]).stat().st_mode & 0o777 == 0o600
    assert "CANARY" not in outcome.out


@pytest.mark.slow
async def test_mistakes_change_nothing(project):
    project.write(".mcp.json", broken := '{\n"mcpServers": {"a')
    for arguments, cause in (
        (["add", "-s", "project", "a", "x"], "line 2: a string is not closed"),
        (["add", "a b", "x"], "cannot name a server"),
        (["add", "a", "x", "-e", "TOKEN"], "--env NAME=VALUE"),
        (["add", "a", "ftp://x"], "must be an address"),
        (["remove", "a", "-s", "local"], "there is no MCP server called 'a'"),
    ):
        outcome = await project.run("mcp", *arguments)
        assert (outcome.status, cause in outcome.err) == (2, True), outcome
    assert "belongs to an agent" in (await project.run("mcp", "add", "a", "x", env={"PILLION_AGENT": "pillion"})).err
    assert project.read(".mcp.json") == broken


def test_a_comment_before_a_comma_stays():
    assert without_member('{"m": {"a": 1 // x, y\n, "b": 2}}', ("m", "a")) == '{"m": {// x, y\n "b": 2}}'


_NAMES = st.text('ab"}, ', max_size=3)


@settings(max_examples=60)
@given(st.dictionaries(_NAMES, st.dictionaries(_NAMES, _NAMES, max_size=3), max_size=2), st.sampled_from([None, 2]))
def test_any_member_can_be_added_and_any_removed(top, indent):
    text = with_member(json.dumps(top, indent=indent), ("a", "new"), [1])
    top["a"] = top.get("a", {}) | {"new": [1]}
    assert json.loads(text) == top
    for name in top["a"]:
        left = {key: value for key, value in top["a"].items() if key != name}
        assert json.loads(without_member(text, ("a", name))) == top | {"a": left}
