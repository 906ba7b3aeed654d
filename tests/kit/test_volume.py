"""The imitation of a Mac's volume does what the tests on it rely on."""

import os
import stat
import subprocess
import sys

import psutil
import pytest

from tests.kit.programs import CHECKOUT
from tests.kit.volume import folds_names
from tests.kit.waiting import until
from tests.kit.world import Project, is_alive


def test_a_name_is_kept_as_created_and_found_by_any_spelling(folding_folder):
    (folding_folder / "Caf\u00e9").mkdir()
    created = folding_folder / "Caf\u00e9/Menu.txt"
    respelled = folding_folder / "CAFE\u0301/menu.TXT"
    assert not respelled.exists()
    created.write_text("tea")
    assert respelled.read_text() == "tea"
    assert respelled.samefile(created)
    assert os.listdir(folding_folder) == ["Caf\u00e9"]
    assert os.listdir(respelled.parent) == ["Menu.txt"]
    with pytest.raises(FileExistsError):
        respelled.touch(exist_ok=False)


def test_a_change_through_one_spelling_shows_at_once_through_another(folding_folder):
    lower, upper = folding_folder / "a", folding_folder / "A"
    lower.write_text("one")
    with lower.open("rb", buffering=0) as reader:
        assert reader.read() == b"one"
        upper.write_text("two and three")
        reader.seek(0)
        assert reader.read() == b"two and three"
    upper.chmod(0o751)
    os.utime(upper, ns=(1, 1_700_000_000_123_456_789))
    assert stat.S_IMODE(lower.stat().st_mode) == 0o751
    assert lower.stat().st_mtime_ns == 1_700_000_000_123_456_789
    upper.unlink()
    assert not lower.exists()
    upper.symlink_to("Elsewhere")
    assert os.readlink(lower) == "Elsewhere"


@pytest.mark.parametrize("make", ["touch", "mkdir"])
def test_a_rename_can_change_only_the_case(folding_folder, make):
    old = folding_folder / "button"
    getattr(old, make)()
    inode = old.stat().st_ino
    old.rename(folding_folder / "Button")
    assert [(entry.name, entry.inode()) for entry in os.scandir(folding_folder)] == [("Button", inode)]


def test_a_file_that_is_replaced_while_open_stays_readable_and_unlisted(folding_folder):
    (folding_folder / "a").write_text("old")
    (folding_folder / "b").write_text("newer")
    with (folding_folder / "a").open() as reader:
        (folding_folder / "b").replace(folding_folder / "a")
        assert os.listdir(folding_folder) == ["a"]
        assert os.fstat(reader.fileno()).st_size == 3
        assert reader.read() == "old"


def test_git_works_and_sees_that_case_is_ignored(world, folding_folder):
    project = Project(world, folding_folder / "App")
    project.write("button.js", "one\n")
    project.commit()
    assert project.git("config", "core.ignorecase") == b"true\n"
    project.git("mv", "button.js", "Button.js")
    project.git("gc")
    assert project.git("status", "--short") == b"R  button.js -> Button.js\n"


HOLD_A_VOLUME = """
import pathlib, sys
from tests.kit.volume import folding_volume
with folding_volume(pathlib.Path(sys.argv[1])) as volume:
    print(volume, flush=True)
    input()
"""


@pytest.mark.usefixtures("folding_folder")  # For its skip on a machine without FUSE.
async def test_nothing_is_left_when_the_tests_are_killed(tmp_path):
    if folds_names(tmp_path):
        pytest.skip("nothing is mounted where the temporary folder already folds names")
    command = [sys.executable, "-c", HOLD_A_VOLUME, tmp_path]
    with subprocess.Popen(command, cwd=CHECKOUT, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as tests:
        volume = tests.stdout.readline().strip()
        assert os.path.ismount(volume)
        children = psutil.Process(tests.pid).children(recursive=True)
        tests.kill()
        await until(lambda: not any(is_alive(child.pid) for child in children))
    assert volume not in [partition.mountpoint for partition in psutil.disk_partitions(all=True)]
