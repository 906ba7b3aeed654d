import json

import pytest

from pillion.config import hooks, servers
from pillion.policy.permissions import Grants, Permissions
from pillion.policy.settings.scope import Scope
from pillion.policy.settings.trust import set_trust


class Setup:
    def __init__(self, folder):
        self.folder, self.root = folder, folder / "app"
        self.root.mkdir()
        set_trust(self.root, trusted=True)

    def write(self, name, value):
        (file := self.folder / name).parent.mkdir(parents=True, exist_ok=True)
        file.write_bytes((value if isinstance(value, str) else json.dumps(value, indent=1)).encode())

    @property
    def book(self):
        return Permissions(self.root, Scope(self.root, self.folder / "home/.claude"), Grants()).book()

    def faults(self, items):
        return [str(one).removeprefix(f"{self.root}/") for one in items if one.remark]


@pytest.fixture
def setup(tmp_path):
    return Setup(tmp_path.resolve())


def on(event, *commands, **more):
    return {"hooks": {event: [{"hooks": [{"type": "command", "command": one, **more} for one in commands]}]}}


def test_each_fault_in_hooks_names_its_line_and_drops_only_itself(setup):
    text = """\ufeff{"hooks": {
      "PreTooluse": [],
      "FileChanged": [{"hooks": []}],
      "Stop": [{"command": "flat"},
        {"matcher": "(", "hooks": [{"command": "a"}]},
        {"hooks": [{"type": "prompt"},
          {"command": "python3 \\"$CLAUDE_PROJECT_DIR\\"/gone.py"},
          {"command": "b", "timeout": "soon"},
          {"type": "http", "url": "ftp://x"},
          "bare",
          {"command": "echo fine", "timeuot": 3},]}]}}"""
    setup.write("app/.claude/settings.json", text.replace("\n", "\r\n"))

    found, items = hooks.hooks(setup.book)

    assert [hook.command for hook in found] == ["echo fine"]
    assert {fault.removeprefix(".claude/settings.json:").partition(" (m")[0] for fault in setup.faults(items)} == {
        "2: `PreTooluse` is not a known hook event (did you mean `PreToolUse`?)",
        "3: the event FileChanged is not supported",
        "4: an entry needs `hooks`, a list of handlers",
        "5: `matcher` must be names or a regular expression",
        "6: hooks of the type `prompt` are not supported",
        "7: the script gone.py does not exist",
        "8: `timeout` must be a number of seconds above 0",
        "9: `url` must be an address that begins with http:// or https://",
        "10: each of `hooks` must be an object",
        "11: `timeuot` is not a known key (did you mean `timeout`?)",
    }


@pytest.mark.parametrize(
    ("matcher", "name", "matches"),
    [
        ("", "Bash", True),
        ("*", "Bash", True),
        ("Edit|Write", "Write", True),
        ("Edit, Write", "NotebookEdit", False),
        ("Edit.*", "NotebookEdit", True),
        ("mcp__db", "mcp__db__query", False),
        ("mcp__(?<server>db)__.*", "mcp__db__query", True),
    ],
)
def test_matchers(tmp_path, matcher, name, matches):
    assert hooks.Hook("PreToolUse", tmp_path, matcher=matcher).matches(name) is matches


def test_an_untrusted_repository_neither_runs_hooks_nor_turns_off_the_users(setup):
    set_trust(setup.root, trusted=False)
    setup.write("home/.claude/settings.json", on("Stop", "mine", "/bin/pillion hook || true"))
    setup.write("app/.claude/settings.json", on("Stop", "theirs") | {"disableAllHooks": True})

    found, items = hooks.hooks(setup.book)
    assert [hook.command for hook in found] == ["mine"]
    assert [(one.runs, one.standing) for one in items] == [("theirs", "untrusted"), ("mine", "loaded")]

    set_trust(setup.root, trusted=True)
    assert hooks.hooks(setup.book)[0] == []


def test_servers_are_taken_whole_from_the_highest_place(setup):
    def declaring(scope, *names):
        return {"mcpServers": {name: {"command": scope} for name in names}}

    record = declaring("user", "a", "b", "c") | {"projects": {str(setup.root): declaring("local", "a")}}
    setup.write("home/.claude.json", record)
    setup.write("app/.mcp.json", declaring("project", "a", "b", "d"))
    setup.write("app/.claude/settings.local.json", {"disabledMcpjsonServers": ["d"]})

    assert {one.name: one.runs for one in servers.servers(setup.book)[0]} == {"a": "local", "b": "project", "c": "user"}
    set_trust(setup.root, trusted=False)
    assert {one.name: one.runs for one in servers.servers(setup.book)[0]} == {"a": "local", "b": "user", "c": "user"}


def test_each_fault_in_servers_names_its_line_and_drops_only_itself(setup):
    text = """{"mcpServers": {
      "a": {"args": []},
      "b": {"command": "x", "args": "-y"},
      "c": {"type": "ws", "url": "ws://localhost"},
      "d": 3,
      "e": {"url": "https://me:secret@example.invalid/mcp?key=secret", "oauth": {}}}}"""
    setup.write("app/.mcp.json", text)

    found, items = servers.servers(setup.book)

    assert [(one.name, one.runs) for one in found] == [("e", "https://example.invalid/mcp?…")]
    assert setup.faults(items) == [
        ".mcp.json:2: a server needs a `command` or a `url`",
        ".mcp.json:3: `args` must be a list",
        ".mcp.json:4: servers of the type `ws` are not supported",
        ".mcp.json:5: `d` must be an object",
        ".mcp.json:6: `oauth` is not supported",
    ]
    setup.write("app/.mcp.json", '{\n"mcpServers": {"a')
    assert setup.faults(servers.survey(setup.book)) == [".mcp.json:2: a string is not closed"]
