"""What `sandbox-exec` is given on macOS. A stand-in records it, so nothing here shows that the kernel obeys."""

import json
import sys
from pathlib import Path

import pytest

from pillion.agent.features.sandbox import runner, seatbelt
from pillion.agent.tools.jobs import Launch
from pillion.policy.permissions import Grants, Permissions
from pillion.policy.sandbox.settings import SandboxSettings
from pillion.policy.settings.scope import Scope

WIDER = {"sandbox": {"network": {"allowLocalBinding": True}, "enableWeakerNetworkIsolation": True}}
STAND_IN = '#!/bin/sh\nprintf "%s\\n" "$TMPDIR" "$DIRHELPER_USER_DIR_SUFFIX" "$2"\n'


@pytest.mark.parametrize(("whose", "is_widened"), [(".claude", True), ("shop/.claude", False)])
async def test_only_trusted_settings_open_loopback_and_the_trust_service(tmp_path, monkeypatch, whose, is_widened):
    root = Path.home() / "shop"
    root.mkdir(parents=True)
    (Path.home() / whose).mkdir()
    (Path.home() / whose / "settings.json").write_text(json.dumps(WIDER))
    (program := tmp_path / "sandbox-exec").write_text(STAND_IN)
    program.chmod(0o755)
    monkeypatch.setattr(seatbelt, "_PROGRAM", str(program))
    monkeypatch.setattr(sys, "platform", "darwin")
    confinement = SandboxSettings(Permissions(root, Scope.of(root, {}, ()), Grants()).book())
    sandbox = runner.SandboxRunner(lambda: confinement, print, print)

    child = await sandbox.start(Launch("true", ["true"], root, {}, None), confinement)
    temporary, suffix, profile = (await child.output.read()).decode().split("\n", 2)
    await child.exit_status()
    child.end()
    sandbox.close()

    for right in ("network-bind network-inbound", '(remote ip "localhost:*")', "com.apple.trustd.agent"):
        assert (right in profile) == is_widened
    assert suffix == Path(temporary).name
    assert f"/[TC]/{suffix}(/|$)" in profile
    assert f'file-write* (subpath "{Path(temporary).resolve()}")' in profile
