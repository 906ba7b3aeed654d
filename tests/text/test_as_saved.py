"""Files as people save them. Each form gives what a clean file gives, or a message that names the cause."""

import json
import os
import sys
import unicodedata

import pytest

from pillion.cli.inventory import book_for
from pillion.config import keys
from pillion.config.instructions import instructions
from pillion.config.skills import skills
from pillion.errors import PillionError
from pillion.policy.paths.path_policy import PathPolicy
from pillion.text.content import Text
from pillion.text.patch import parse
from tests.kit.client import Client
from tests.kit.model import Model, calls, says

FORMS = {
    "bom": lambda text: text.encode("utf-8-sig"),
    "crlf": lambda text: text.replace("\n", "\r\n").encode(),
    "mixed": lambda text: text.replace("\n", "\r\n", 2).encode(),
    "cr": lambda text: text.replace("\n", "\r").encode(),
    "utf-16": lambda text: text.replace("\n", "\r\n").encode("utf-16"),
    "utf-16-be": lambda text: text.encode("utf-16-be"),
    "tabs": lambda text: text.replace("  ", "\t").encode(),
    "trailing spaces": lambda text: text.replace("\n", "  \n").encode(),
    "no final newline": lambda text: text.rstrip().encode(),
    "decomposed": lambda text: unicodedata.normalize("NFD", text).encode(),
    "windows-1252": lambda text: text.encode("cp1252"),
}
NAMES = ["a b", "-n", "café", "the\u0301", "日本", "50%#?", "[id]*", 'it\'s "$x"', "a\\b", "a\tb", "a\nb"]
if sys.platform != "darwin":  # APFS takes the first of these for "café", and refuses the second.
    NAMES += ["cafe\u0301", "caf\udce9"]
SOURCE = "a = 'café'\n\n  b = 2\nc = 3\n"
PATCH = "--- a/f\n+++ b/f\n@@ -1,4 +1,4 @@\n a = 'café'\n \n-  b = 2\n+  b = 'é'\n c = 3\n"


@pytest.fixture
def save(tmp_path):
    def save(name, data):
        (file := tmp_path.resolve() / name).parent.mkdir(parents=True, exist_ok=True)
        file.write_bytes(data)
        return book_for(tmp_path.resolve())

    return save


@pytest.mark.parametrize("form", FORMS)
def test_a_skill_and_instructions_load_as_clean_ones_do(save, form):
    header = "description: Use when: it breaks\nallowed-tools:\n  - Edit\npaths: “café/**”"
    book = save(".claude/skills/fix/SKILL.md", FORMS[form](f"---\n{header}\n---\nSee\n```!\nls\n```\n"))
    skill = skills(book)[0]["fix"]
    assert (skill.description, skill.allowed_tools) == ("Use when: it breaks", ("Edit",))
    assert (skill.template.pieces[1].command, skill.paths.match(book.root / "café/a")) == ("ls", True)
    save("a.md", b"imported")
    [found] = instructions(save("CLAUDE.md", FORMS[form]("é\n```\n@b.md\n```\n@a.md\n")))[0]
    assert (unicodedata.normalize("NFC", found.texts[0][1])[0], found.texts[1][1]) == ("é", "imported")


@pytest.mark.parametrize("form", FORMS)
def test_a_deny_rule_holds(save, form):
    data = FORMS[form]('{\n  // ours\n  "permissions": {"deny": ["Read(café.txt)"]}\n}\n')
    if form == "windows-1252":
        with pytest.raises(PillionError, match="line 3: the text is not UTF-8"):
            save(".claude/settings.json", data)
    else:
        book = save(".claude/settings.json", data)
        judge = PathPolicy(book.files, book.root, [])
        assert (judge.denial(book.root / "café.txt").rule is not None, judge.denial(book.root / "a")) == (True, None)


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"permissions": {"defaultMode": "Plan"}}, "`defaultMode` must be one of"),
        ({"permissions": {"allow": "Bash"}}, "`allow` must be a list"),
        ({"disableSkillShellExecution": "true"}, "must be true or false"),
        ({"cleanupPeriodDays": "7"}, "must be a number of days"),
    ],
)
def test_a_setting_of_the_wrong_kind_is_named(save, settings, cause):
    [item] = keys.faults(save(".claude/settings.json", b"\n" + json.dumps(settings).encode()))
    assert (item.origin[-2:], cause in item.remark) == (":2", True)


def patched(patch, source):
    [file] = parse(patch.decode("utf-8", "surrogateescape"))
    return file.path, file.applied_to(Text.decode(source, "f")).lines


@pytest.mark.parametrize("form", ["bom", "crlf", "mixed", "cr", "no final newline"])
def test_a_patch_applies_as_a_clean_one_does(form):
    assert patched(FORMS[form](PATCH), SOURCE.encode()) == patched(PATCH.encode(), SOURCE.encode())


@pytest.mark.parametrize(
    ("form", "cause"),
    [
        ("cr", "whose lines end in CR alone"),
        ("utf-16", "is UTF-16"),
        ("tabs", "line 3 differs in its spaces or tabs"),
        ("trailing spaces", "line 1 differs in its spaces or tabs"),
        ("no final newline", "only one of them has a final newline"),
        ("windows-1252", "line 1 differs, and is UTF-8 in only one"),
    ],
)
def test_a_source_that_a_patch_does_not_fit_says_why(form, cause):
    with pytest.raises(PillionError, match=cause):
        patched(PATCH.encode(), FORMS[form](SOURCE))


@pytest.mark.slow
@pytest.mark.parametrize(
    "setting", ["diff.noprefix", "diff.mnemonicPrefix", "diff.suppressBlankEmpty", "core.quotePath"]
)
def test_git_diffs_name_their_files_however_git_is_set(project, setting):
    names = [*(f"b/{name}" for name in NAMES), "a ", "plain"]
    for name in names:
        project.write(name, SOURCE)
    project.commit()
    for name in names:
        project.write(name, SOURCE + "d = 4\n")
    for value in ("true", "false"):
        files = parse(os.fsdecode(project.git("-c", f"{setting}={value}", "diff")))
        assert {file.path: file.applied_to(Text(SOURCE)).raw for file in files} == dict.fromkeys(
            names, SOURCE + "d = 4\n"
        )
    with pytest.raises(PillionError, match="colour codes"):
        parse(os.fsdecode(project.git("diff", "--color")))


@pytest.mark.slow
async def test_a_patch_from_powershell_is_reviewed_and_the_file_keeps_its_form(project):
    project.write("f", FORMS["bom"](SOURCE))
    proposal = project.propose("--patch", stdin=FORMS["utf-16"](PATCH))
    await project.do("review", "accept", (await project.review())["id"])
    assert ((await proposal).status, project.read("f")) == (0, "\ufeff" + SOURCE.replace("2", "'é'"))


@pytest.fixture
def model():
    model = Model()
    yield model
    model.close()


@pytest.mark.slow
async def test_odd_names_go_through_an_editor_and_a_review(project, editor):
    for name in NAMES:
        doc = await editor.open(name, "a = 1\n")
        proposal = project.propose("--", name, stdin="a = 2\n")
        await doc.has_hunks(1)
        await doc.choose("Accept all")
        await doc.shows("a = 2\n")
        assert ((await proposal).status, doc.on_disk) == (0, "a = 2\n"), name


@pytest.mark.slow
@pytest.mark.parametrize(
    "root",
    [
        "it's [a] 50% *日本",
        pytest.param("caf\udce9", marks=pytest.mark.skipif(sys.platform == "darwin", reason="APFS needs UTF-8 names")),
    ],
    ids=["signs", "latin-1"],
)
async def test_a_setup_works_under_odd_names(new_project, model, root):
    project = new_project(root)
    for number, name in enumerate(NAMES):
        project.write(f".claude/rules/{name}.md", f"RULE{number}.")
        project.write(f".claude/skills/{name}{number}/SKILL.md", f"SKILL{number}.")
    project.write("a.txt", FORMS["windows-1252"](SOURCE))
    edit = calls("Edit", file_path="a.txt", old_string="c = 3", new_string="c = 4")
    model.will(calls("Read", file_path="a.txt"), edit, says("Done."))
    client = await Client.open(project, model, options={"mode": "acceptEdits"})
    for command in [one["name"] for one in client.opened["commands"] if one["is_skill"]]:
        assert (end := await client.turn(f"/{command}"))["outcome"] == "done", end
    assert all(f"{kind}{number}." in model.transcript for kind in ("RULE", "SKILL") for number in range(len(NAMES)))
    assert (project.root / "a.txt").read_bytes() == FORMS["windows-1252"](SOURCE.replace("3", "4"))
    assert "Skills: " in await project.do("doctor", env={"PYTHONIOENCODING": "ascii"})
