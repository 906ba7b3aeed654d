import subprocess

import pytest

from pillion.git import names_in
from pillion.policy.paths.walk import list_files

FILES = ["a.log", "keep.log", "src/a.log", "src/keep.log", "src/main.py", "build/out.o", "src/build", "doc/a/b.md"]


@pytest.mark.parametrize(
    ("top", "below"),
    [
        ("*.log\n", "!keep.log\n"),
        ("build/\n", ""),
        ("/a.log\ndoc/**\n!doc/a/\n!*.md\n", "*\n!main.py\n"),
        ("src/*.log\n*.{o,md}\n", ""),
        ("\ufeff*.LOG\r\nkeep.log\r\n", "# main.py\n"),
    ],
)
def test_the_files_listed_without_git_are_those_that_git_lists(tmp_path, top, below):
    for name, text in {**dict.fromkeys(FILES, ""), ".gitignore": top, "src/.gitignore": below}.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    (tmp_path / "dangling").symlink_to("nowhere")
    subprocess.run(["git", "init", "-q"], cwd=tmp_path, check=True)
    command = ["git", "-c", "core.ignoreCase=false", "ls-files", "-z", "--others", "--exclude-per-directory=.gitignore"]
    assert list_files(tmp_path) == set(names_in(subprocess.check_output(command, cwd=tmp_path)))
