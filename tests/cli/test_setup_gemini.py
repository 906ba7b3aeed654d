import json
from argparse import Namespace

import pytest

from pillion.cli.commands.setup import setup
from pillion.errors import PillionError
from pillion.text import jsonc


def run(*, remove=False):
    setup(Namespace(editor="gemini", remove=remove, print=False))


@pytest.fixture
def settings(tmp_path, monkeypatch):
    monkeypatch.setenv("GEMINI_CLI_HOME", str(tmp_path))
    (tmp_path / ".gemini").mkdir()
    return tmp_path / ".gemini/settings.json"


@pytest.mark.parametrize(
    "before",
    [
        None,
        "",
        "{}",
        '// mine\r\n{\r\n  "ui": {"ide": {}, "note": "\\"ide\\": {"} // also mine\r\n}\r\n',
        '{"ide": {"hasSeenNudge": true}}',
        '{"ide": {}}',
        '{"ide": {"enabled": false /* for now */}}',
        '{"ide": {"enabled": true}}',
    ],
)
def test_setup_turns_one_setting_on_and_is_undone_to_the_byte(settings, before):
    if before is not None:
        settings.write_bytes(before.encode())
    run()
    run()
    after, earlier = settings.read_bytes().decode(), jsonc.loads(before or "")
    assert jsonc.loads(after) == earlier | {"ide": earlier.get("ide", {}) | {"enabled": True}}
    assert after.count("mine") == (before or "").count("mine")
    assert "BeforeTool" in json.loads((settings.parent / "extensions/pillion/hooks/hooks.json").read_text())["hooks"]
    run(remove=True)
    left = {file.name: file.is_file() and file.read_bytes().decode() for file in settings.parent.rglob("*")}
    assert left == ({} if before is None else {"settings.json": before})


def test_broken_settings_are_named_and_nothing_is_changed(settings):
    settings.write_text('{\n"ide": "yes')
    with pytest.raises(PillionError, match="line 2: a string is not closed"):
        run()
    assert list(settings.parent.iterdir()) == [settings]
