"""Policy that an organisation sends from its server, or installs as a profile on a Mac."""

import json
import os
import plistlib
import pwd
from pathlib import Path

import pytest

from pillion.cli.dispatch import run
from pillion.policy.calls import Call, Effect, Mode
from pillion.policy.paths.path_policy import DenialKind
from pillion.policy.permissions import Grants, Permissions
from pillion.policy.settings import layers
from pillion.policy.settings.scope import Scope
from pillion.workspace.gate import Gate

REMOTE = "claude-config/remote-settings.json"
DEVICE = "profiles/com.anthropic.claudecode.plist"
USER = f"profiles/{pwd.getpwuid(os.getuid()).pw_name}/com.anthropic.claudecode.plist"
POLICY = {"permissions": {"deny": ["Read(/payroll.csv)"]}}


@pytest.fixture
def root(monkeypatch):
    root = Path.home() / "shop"
    (root / ".git").mkdir(parents=True)
    monkeypatch.chdir(root)
    monkeypatch.setenv("CLAUDE_CONFIG_DIR", str(Path.home() / "claude-config"))
    monkeypatch.setattr(layers, "MANAGED_FOLDER", Path.home() / "managed")
    monkeypatch.setattr(layers, "PROFILES_FOLDER", Path.home() / "profiles")
    return root


@pytest.fixture
def scope(root):
    return Scope.of(root, os.environ, ())


def install(name, content):
    file = Path.home() / name
    file.parent.mkdir(parents=True, exist_ok=True)
    file.write_bytes(content)
    return file


@pytest.mark.parametrize(
    ("name", "content"),
    [
        (REMOTE, json.dumps(POLICY).encode()),
        (DEVICE, plistlib.dumps(POLICY)),
        (USER, plistlib.dumps(POLICY | {"PayloadData": b"\xff"}, fmt=plistlib.FMT_BINARY)),
    ],
    ids=["server", "device", "user"],
)
def test_a_policy_holds_at_once_and_is_watched_protected_and_shown(root, scope, capsys, name, content):
    gate = Gate(root)
    assert gate.judge([scope]).denial(root / "payroll.csv") is None
    assert Path.home() / name in gate.settings_files([scope], [])

    file = install(name, content)

    assert gate.judge([scope]).denial(root / "payroll.csv").origin == str(file)
    assert gate.judge([scope]).denial(root / "cart.py") is None
    permissions = Permissions(root, scope, Grants(allowed=("Edit",)))
    assert "protected" in permissions.decide(Call("Edit", Effect.EDITS, file), Mode.ACCEPT_EDITS).reason
    assert run(["check", "payroll.csv"]) == 1
    assert f"denied by Read(/payroll.csv) in {file}" in capsys.readouterr().out
    run(["doctor"])
    assert f"Managed policy is read from {file}." in capsys.readouterr().out


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        (REMOTE, b'{"permissions": ', ", line 1: a value is expected"),
        (DEVICE, b"<plist><dict><key>", ": it is not a valid property list"),
        (DEVICE, plistlib.dumps(POLICY, fmt=plistlib.FMT_BINARY)[:-9], ": it is not a valid property list"),
        (USER, plistlib.dumps({"permissions": {"deny": "Read(a)"}}), ": `deny` must be a list of rules"),
    ],
    ids=["server", "xml", "binary", "shape"],
)
def test_a_policy_that_cannot_be_read_withholds_everything(root, scope, capsys, name, content, cause):
    file = install(name, content)

    denial = Gate(root).judge([scope]).denial(root / "cart.py")

    assert (denial.ground, denial.reason) == (DenialKind.BROKEN, f"cannot read {file}{cause}")
    assert run(["doctor"]) == 1
    assert denial.reason in capsys.readouterr().out


def test_the_server_outranks_a_profile_which_outranks_the_files(root, scope):
    for name in ("managed/managed-settings.json", DEVICE, USER, REMOTE):
        settings = {"model": name}
        install(name, plistlib.dumps(settings) if name.endswith(".plist") else json.dumps(settings).encode())
        assert Permissions(root, scope, Grants()).setting("model") == name
