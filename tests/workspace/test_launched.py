"""An agent's flags after a restart, when its process gives nothing away. Each new Gate stands for a new daemon."""

import json
import subprocess
from pathlib import Path

import psutil
import pytest

from pillion import home
from pillion.policy.settings.scope import Scope
from pillion.workspace.gate import Gate

INLINE = json.dumps({"permissions": {"deny": ["Read(b)"]}, "env": {"TOKEN": "made-up-secret"}})


@pytest.fixture
def process(tmp_path):
    with subprocess.Popen(["cat"], stdin=subprocess.PIPE, cwd=tmp_path, env={"HOME": str(Path.home())}) as process:
        yield process


def launch(root, process, *flags):
    Gate(root).expect(process.pid, Scope.of(root, {}, flags))


def denied_after_restart(root, pid):
    gate = Gate(root)
    return [name for name in "abc" if gate.judge(gate.scopes_of(pid)).denial(root / name)]


@pytest.mark.parametrize("is_refused", [False, True], ids=["empty", "refused"])
def test_flag_rules_hold_when_the_environment_is_hidden(tmp_path, process, monkeypatch, is_refused):
    def environ(_):
        if is_refused:
            raise psutil.AccessDenied
        return {}

    monkeypatch.setattr(psutil.Process, "environ", environ)
    launch(tmp_path, process, "--disallowedTools=Read(a)", f"--settings={INLINE}")

    assert denied_after_restart(tmp_path, process.pid) == ["a", "b"]
    assert denied_after_restart(tmp_path, None) == ["a", "b"]
    [record] = Path(home.run_file("launched")).iterdir()
    assert "made-up-secret" not in record.read_text()


def test_unreadable_inline_settings_still_withhold_everything(tmp_path, process):
    launch(tmp_path, process, '--settings={"permissions": [')
    assert denied_after_restart(tmp_path, process.pid) == ["a", "b", "c"]


def test_the_rules_end_with_the_agent(tmp_path, process):
    launch(tmp_path, process, "--disallowedTools=Read(a)")
    process.communicate()
    assert denied_after_restart(tmp_path, None) == []
    assert list(Path(home.run_file("launched")).iterdir()) == []


@pytest.mark.parametrize(
    ("start_moves", "boot_moves", "denied"),
    [(600, 0, []), (600, 600, ["a"]), (0, 600, ["a"])],
    ids=["the pid is reused", "the clock is set on Linux", "the clock is set on macOS"],
)
def test_a_process_is_known_by_when_it_started(tmp_path, process, monkeypatch, start_moves, boot_moves, denied):
    launch(tmp_path, process, "--disallowedTools=Read(a)")
    started, booted = psutil.Process(process.pid).create_time(), psutil.boot_time()
    monkeypatch.setattr(psutil.Process, "create_time", lambda _: started + start_moves)
    monkeypatch.setattr(psutil, "boot_time", lambda: booted + boot_moves)
    assert denied_after_restart(tmp_path, None) == denied
