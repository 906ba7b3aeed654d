"""The product's main path, told once for every editor and every way of installing."""

import json

from tests.kit.model import calls, says
from tests.kit.real import Claude
from tests.kit.waiting import until

CART = """\
RATE = 1


def total(items):
    return sum(items) * RATE


def label(name):
    return name.upper()
"""


async def half_accept_then_save_and_edit_again(project, model, editor_class):
    path = str(project.write("cart.py", CART))
    editor = await editor_class.start(project, "cart.py")
    claude = await Claude.start(project, model)
    await editor.add_line_above(8, "# my unsaved note")
    await editor.select_lines(4, 5)
    await claude.shows("2 lines selected")

    wished = CART.replace("RATE = 1", "RATE = 2").replace("upper", "lower")
    model.will(
        calls("Read", file_path=path),
        calls("Edit", file_path=path, old_string=CART, new_string=wished),
        says("First edit done."),
    )
    await claude.prompt("Raise the rate")
    await project.review()
    assert "def total(items):\\n    return sum(items) * RATE" in json.dumps(model.requests[0])

    await editor.choose("Accept hunk", line=1)
    await editor.choose("Reject hunk", line=10)
    await claude.shows("First edit done.")
    half = CART.replace("RATE = 1", "RATE = 2")
    assert project.read("cart.py") == half
    await editor.shows("RATE = 2", "# my unsaved note", "name.upper()", without=["RATE = 1", "Press ENTER"])

    await editor.save()
    saved = half.replace("def label", "# my unsaved note\ndef label")
    await until(lambda: project.read("cart.py") == saved, explain=editor.screen)

    model.will(
        calls("Read", file_path=path),
        calls("Edit", file_path=path, old_string="sum(items)", new_string="max(items)"),
        says("Second edit done."),
    )
    await claude.prompt("Use the largest")
    assert len((await project.review())["hunks"]) == 1
    await editor.choose("Accept all", line=5)
    await claude.shows("Second edit done.")
    assert project.read("cart.py") == saved.replace("sum", "max")
    await editor.shows("max(items)", "# my unsaved note", without=["sum(items)", "Press ENTER"])
    assert model.tool_errors == []
    assert await project.reviews() == []


async def let_it_run(project, model):
    """Claude Code edits, rewrites, makes and removes a file unasked. Returns it, and a check that all is as before."""
    path = str(project.write("cart.py", CART))
    project.write("tax.py", "TAX = 1\r\n").chmod(0o640)
    project.write("old.sh", "#!/bin/sh\n").chmod(0o750)
    project.commit()

    def files():
        return {file: (file.read_bytes(), file.stat().st_mode) for file in project.root.iterdir() if file.is_file()}

    before = files()
    claude = await Claude.start(
        project, model, "--settings", '{"permissions": {"allow": ["Bash"]}}', mode="acceptEdits"
    )
    model.will(calls("Read", file_path=path), calls("Edit", file_path=path, old_string="= 1", new_string="= 2"))
    model.will(calls("Bash", command="sed -i s/1/2/ tax.py"), calls("Bash", command="rm old.sh"))
    model.will(calls("Write", file_path=str(project.root / "new.py"), content="x = 1\n"), says("All four done."))
    await claude.prompt("Tidy up")
    await claude.shows("All four done.")
    assert sorted(review["name"] for review in await project.reviews()) == ["cart.py", "new.py", "old.sh", "tax.py"]
    return claude, lambda: files() == before


async def undo_is_told(claude, model, reason):
    model.will(says("Understood."))
    await claude.prompt("Carry on")
    await claude.shows("Understood.")
    assert reason in model.transcript
