import os
import shutil
import subprocess
import sys

import pytest

from tests.e2e.stories import half_accept_then_save_and_edit_again
from tests.kit.programs import CHECKOUT
from tests.kit.real import Helix, Neovim

pytestmark = [pytest.mark.real, pytest.mark.timeout(900)]
_INSTALLER_ENVIRONMENT = dict(os.environ)  # pip needs this machine's way to a package index.


def run(*command, cwd=None, env=None):
    done = subprocess.run(command, cwd=cwd, env=_INSTALLER_ENVIRONMENT | (env or {}), capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.fixture
def clone(tmp_path):
    """The files that a commit would hold, as a repository of their own."""
    clone = tmp_path / "clone"
    for name in run("git", "ls-files", "-z", "--cached", "--others", "--exclude-standard", cwd=CHECKOUT).split("\0"):
        if (CHECKOUT / name).is_file():
            (clone / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(CHECKOUT / name, clone / name)
    identity = ("-c", "user.name=Test", "-c", "user.email=test@example.invalid", "-c", "commit.gpgsign=false")
    for arguments in (["init"], ["add", "."], [*identity, "commit", "-m", "Copy"]):
        run("git", *arguments, cwd=clone)
    return clone


@pytest.fixture
def installed(source, clone, tmp_path):
    pip = tmp_path / "venv/bin/pip"
    run(sys.executable, "-m", "venv", tmp_path / "venv")
    wanted = f"git+{clone.as_uri()}"
    if source == "wheel":
        run(pip, "wheel", "--no-deps", "--wheel-dir", tmp_path / "dist", clone)
        [wanted] = (tmp_path / "dist").glob("*.whl")
    run(pip, "install", "--constraint", CHECKOUT / "constraints.txt", wanted)
    shutil.rmtree(clone)
    return pip.with_name("pillion")


@pytest.mark.parametrize(("source", "editor_class"), [("wheel", Neovim), ("git", Helix)])
async def test_an_installed_copy_runs_the_main_path(project, model, editor_class):
    await half_accept_then_save_and_edit_again(project, model, editor_class)


def test_the_start_script_works_in_a_new_clone(clone, tmp_path):
    (folder := tmp_path / "my project").mkdir()
    own = {"PILLION_HOME": str(tmp_path / "state"), "CLAUDE_CONFIG_DIR": str(tmp_path / "claude")}
    try:
        printed = run(clone / "scripts/start", folder, env=own)
    finally:
        run(clone / ".venv/bin/pillion", "stop", env=own)
    assert f"{folder} is open on port" in printed
    assert f"{clone}/.venv/bin/pillion lsp" in printed
