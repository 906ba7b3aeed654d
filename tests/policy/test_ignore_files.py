import subprocess

import pytest

from pillion.policy.paths.path_policy import DenialKind, PathPolicy
from pillion.policy.settings.files import SettingsFiles

FILES = (
    "a.log", "keep.log", "docs/a.log", "docs/guide.md", "docs/api/guide.md", "private/plan.md", "private/open.md",
    "src/private/plan.md", "src/private.py", "build", "src/build/out.js", "#notes", "!urgent", "two words ",
    "x/y/z/deep.txt",
)  # fmt: skip


@pytest.fixture
def root(tmp_path):
    for name in FILES:
        (path := tmp_path / "shop" / name).parent.mkdir(parents=True, exist_ok=True)
        path.touch()
    return tmp_path.resolve() / "shop"


def withheld(root):
    judge = PathPolicy(SettingsFiles(), root, [])
    return {name for name in FILES if judge.withheld(root / name)}


@pytest.mark.parametrize(
    "patterns",
    [
        "private/",
        "/private",
        "*.log\n!keep.log",
        "docs/*.md",
        "docs/**/guide.md",
        "private/**\n!private/open.md",
        "private/\n!private/open.md",
        "build/",
        "**/build",
        "# a comment\n\n\\#notes\n\\!urgent\nbuild   ",
        "two words\\ ",
        "*\n!*/\n!*.md",
        "x/**/deep.txt\n[ab].lo?",
    ],
)
def test_patterns_mean_what_they_mean_to_git(root, patterns):
    for name in (".cursorignore", ".gitignore"):
        (root / name).write_text(f"{patterns}\n")
    options = {"cwd": root, "env": {"PATH": "/usr/bin:/bin", "HOME": str(root)}, "capture_output": True, "text": True}
    subprocess.run(["git", "init"], check=True, **options)
    ignored = subprocess.run(["git", "check-ignore", "-z", "--stdin"], input="\0".join(FILES), check=True, **options)
    assert withheld(root) == set(ignored.stdout.split("\0")[:-1])


@pytest.mark.parametrize("name", [".geminiignore", ".cursorignore", ".aiignore", ".aiexclude"])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_an_ignored_file_stays_out_of_automatic_context_and_is_not_denied(root, name, encoding):
    (root / name).write_bytes("/private/\r\n".encode(encoding))
    judge = PathPolicy(SettingsFiles(), root, [])
    denial = judge.withheld(root / "private/plan.md")
    assert (denial.ground, denial.reason) == (DenialKind.IGNORED, f"excluded by /private/ in {root / name}")
    assert judge.denial(root / "private/plan.md") is None
    assert withheld(root) == {"private/plan.md", "private/open.md"}


@pytest.mark.parametrize("name", [".aiderignore", ".codeiumignore"])
def test_other_ignore_files_are_left_alone(root, name):
    (root / name).write_text("*\n")
    assert withheld(root) == set()


def test_a_packages_own_ignore_file_applies_to_that_package(root):
    (root / "src/.cursorignore").write_text("private/\n")
    assert withheld(root) == {"src/private/plan.md"}


def test_aiexclude_applies_downwards_has_no_exceptions_and_when_empty_covers_everything(root):
    (root / "docs/.aiexclude").write_text("*.md\n!guide.md\n")
    (root / "src/.aiexclude").touch()
    (root / ".cursorignore").touch()
    assert withheld(root) == {"docs/guide.md", "docs/api/guide.md"} | {name for name in FILES if name[:4] == "src/"}


def test_an_ignored_file_is_withheld_through_a_link(root):
    (root / ".aiignore").write_text("/private/\n")
    (root / "plan").symlink_to("private/plan.md")
    assert PathPolicy(SettingsFiles(), root, []).withheld(root / "plan").ground is DenialKind.IGNORED


def test_an_ignore_file_that_cannot_be_read_withholds_everything_and_says_why(root):
    (root / ".aiignore").write_bytes(b"# caf\xe9 is fine in a comment\ncaf\xe9/\n")
    denial = PathPolicy(SettingsFiles(), root, []).withheld(root / "a.log")
    assert (denial.ground, denial.reason) == (
        DenialKind.BROKEN,
        f"cannot read {root}/.aiignore, line 2: it is not UTF-8",
    )
