"""Released modules and names stay importable. Each line of `python-names.txt` is a module's path and its names."""

import pickle
import subprocess
import sys
from importlib import import_module
from pathlib import Path
from unittest import mock

import pytest

RELEASED = Path(__file__).with_name("python-names.txt")
IMPORT_ALL = """
import importlib, sys
for line in list(open(sys.argv[1]))[:: int(sys.argv[2])]:
    path, *names = line.split()
    module = importlib.import_module(path)
    for name in names:
        if not hasattr(module, name):
            print(path, name)
"""


def python(*arguments, stdin=b""):
    return subprocess.run([sys.executable, "-P", *arguments], input=stdin, capture_output=True, env={})


@pytest.mark.slow
@pytest.mark.parametrize("order", ["1", "-1"])
def test_every_released_module_and_name_imports_by_its_old_path(order):
    assert len(RELEASED.read_text().splitlines()) > 350
    result = python("-c", IMPORT_ALL, RELEASED, order)
    assert (result.returncode, result.stdout.decode(), result.stderr.decode()) == (0, "", "")


def test_an_old_name_is_the_same_object_as_its_successor():
    assert import_module("pillion.policy.judge").Judge is import_module("pillion.policy.paths.path_policy").PathPolicy
    assert import_module("pillion.workspace.review").Hunk is import_module("pillion.workspace.review.model").Hunk
    with pytest.raises(AttributeError, match="no attribute 'Jury'"):
        _ = import_module("pillion.policy.judge").Jury


def test_assigning_to_an_old_name_reaches_its_successor(monkeypatch):
    monkeypatch.setattr(import_module("pillion.agent.tools.sieve"), "MOST_FILES", 2)
    assert import_module("pillion.agent.tools.search_scope").MAX_FILES == 2


def test_a_patch_of_an_old_name_is_undone():
    memory = import_module("pillion.config.memory")
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(memory, "MOST_LINES", 5)
        patch.setattr(memory, "MOST_LINES", 4)
        assert memory.MAX_LINES == 4
    assert memory.MAX_LINES == 200
    with mock.patch("pillion.config.memory.MOST_LINES", 3):
        assert (memory.MOST_LINES, memory.MAX_LINES) == (3, 3)
    assert (memory.MOST_LINES, memory.MAX_LINES) == (200, 200)


def test_a_star_import_takes_the_old_names_too():
    names = {}
    exec("from pillion.policy.judge import *", names)
    assert names["Judge"] is names["PathPolicy"]


@pytest.mark.parametrize("package", ["pillion_lsp.habits", "pillion_bridge.rpc"])
def test_an_old_path_works_as_the_first_import_of_a_program(package):
    assert python("-c", f"import {package}; print({package}.__name__)").stdout.startswith(b"pillion")


def test_the_programs_that_an_older_running_daemon_starts_still_run():
    page = python("-m", "pillion.agent.web.markdown", "https://example.com/", "utf-8", stdin=b"<h1>Title</h1>")
    assert b"# Title" in page.stdout
    sides = pickle.dumps((0, "a\nb")) + pickle.dumps((1, "a\nc"))
    assert pickle.loads(python("-m", "pillion.workspace.differ", stdin=sides).stdout) == [(1, 2, 1, 1)]
