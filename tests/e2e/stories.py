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
