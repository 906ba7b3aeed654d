"""The files by which agents find a workspace come back when something removes them."""

import json
import os
import shutil
from pathlib import Path

import pytest

from pillion_bridge.claude import locks
from tests.kit.waiting import until

DAMAGE = {
    "deleted": Path.unlink,
    "its folder deleted": lambda file: shutil.rmtree(file.parent),
    "emptied": lambda file: file.write_text(""),
    "no fields": lambda file: file.write_text("{}"),
    "another token": lambda file: file.write_text(json.dumps(json.loads(file.read_text()) | {"authToken": "other"})),
}


@pytest.fixture
def lock(tmp_path):
    file = locks.lock_file(tmp_path / "claude", 4000)
    locks.publish(file, tmp_path, "token")
    return file


@pytest.mark.parametrize("damage", DAMAGE)
def test_a_damaged_lock_is_restored(tmp_path, lock, damage):
    published = lock.read_bytes()
    DAMAGE[damage](lock)
    locks.restore(lock, tmp_path, "token")
    assert (lock.read_bytes(), lock.stat().st_mode & 0o777) == (published, 0o600)


def test_a_whole_lock_another_ides_and_a_removed_config_folder_are_left_alone(tmp_path, lock):
    inode = lock.stat().st_ino
    locks.restore(lock, tmp_path, "token")
    assert lock.stat().st_ino == inode

    lock.write_text(theirs := json.dumps({"pid": os.getppid(), "workspaceFolders": ["/w"], "ideName": "Other IDE"}))
    locks.restore(lock, tmp_path, "token")
    assert lock.read_text() == theirs

    shutil.rmtree(tmp_path / "claude")
    locks.restore(lock, tmp_path, "token")
    assert not (tmp_path / "claude").exists()


@pytest.mark.slow
@pytest.mark.alone
async def test_a_live_workspace_writes_its_files_again_unasked(project):
    workspace = await project.json("up")
    published = {file: file.read_bytes() for file in (Path(workspace["lock"]), Path(workspace["gemini"]))}

    for damage in ("its folder deleted", "another token", "deleted", "its folder deleted", "emptied"):
        for file in published:
            DAMAGE[damage](file)
        await until(lambda: all(file.read_bytes() == content for file, content in published.items()))

    await project.agent(lock=project.lock())
