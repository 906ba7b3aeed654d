import base64
import json

import pytest

from tests.kit.model import calls

pytestmark = pytest.mark.slow

PLOT = {"output_type": "display_data", "data": {"image/png": base64.b64encode(b"\x89PNG...").decode()}, "metadata": {}}
PRINTED = {"output_type": "stream", "name": "stdout", "text": ["3\n"]}
FAILED = {"output_type": "error", "ename": "NameError", "evalue": "y", "traceback": ["\x1b[31mIn [2]\x1b[0m"]}


def cell(id, source, *outputs):
    ran = {"cell_type": "code", "execution_count": 1 if outputs else None, "id": id, "metadata": {"tags": [id]}}
    return ran | {"outputs": list(outputs), "source": source.splitlines(keepends=True)}


def saved(*cells):
    """As Jupyter writes it on Windows."""
    text = json.dumps(
        {"cells": cells, "metadata": {}, "nbformat": 4, "nbformat_minor": 5}, indent=1, ensure_ascii=False
    )
    return f"{text}\n".replace("\n", "\r\n")


def edits(**arguments):
    return calls("UseTool", name="NotebookEdit", input={"notebook_path": "a.ipynb", **arguments})


READ = calls("Read", file_path="a.ipynb")
SUM, DRAW = cell("sum", 'x = 1 + 2\nprint(x)\nprint("é")', PRINTED), cell("draw", "plot(y)", PLOT, FAILED)


async def test_read_shows_cells_and_outputs_and_edits_keep_everything_else(project, model, session):
    project.write("a.ipynb", saved(SUM, DRAW, cell("old", "pass")))
    client = await session(options={"mode": "acceptEdits"})
    model.will(
        READ,
        edits(cell_id="sum", new_source="x = 4"),
        edits(cell_id="old", edit_mode="delete"),
        edits(cell_id="sum", edit_mode="insert", cell_type="markdown", new_source="# Plot"),
    )
    await client.turn("Tidy")

    text, image = client.results[0]
    assert (
        '1\t<cell id="sum" type="code">\n2\tx = 1 + 2\n3\tprint(x)\n4\tprint("é")\n5\t<output>\n6\t3\n' in text["text"]
    )
    assert "NameError: y\n16\tIn [2]\n" in text["text"]
    assert image["source"]["data"] == PLOT["data"]["image/png"]
    new = client.results[-1].split()[-1].rstrip(".")
    heading = {"cell_type": "markdown", "id": new, "metadata": {}, "source": ["# Plot"]}
    assert project.read("a.ipynb") == saved(cell("sum", "x = 4"), heading, DRAW)


async def test_a_review_shows_a_cells_source_as_one_hunk(project, model, session, editor):
    doc = await editor.open("a.ipynb", saved(SUM, DRAW))
    client = await session()
    model.will(READ, edits(cell_id="sum", new_source='x = 1 + 2\nprint(x + 1)\nprint("é")'))
    await client.prompt("Add one")
    review = await project.review()

    assert [hunk["remark"] for hunk in review["hunks"]] == ["cell 1, clears its outputs"]
    [hunk] = (await client.call("reviews/show", id=review["id"]))["hunks"]
    assert (hunk["above"], hunk["old"], hunk["new"], hunk["editable"]) == ([], ["print(x)"], ["print(x + 1)"], False)
    await doc.choose("Accept all")
    await client.next("turn_end")
    assert project.read("a.ipynb") == saved(cell("sum", 'x = 1 + 2\nprint(x + 1)\nprint("é")'), DRAW)


async def test_a_malformed_notebook_is_named_and_left_alone(project, model, session):
    project.write("a.ipynb", broken := saved(SUM).replace('"id": "sum",', '"id": "sum"'))
    client = await session(options={"mode": "acceptEdits"})
    model.will(READ, edits(cell_id="sum", new_source="x"))
    await client.turn("Edit")

    assert ["line 7 is not valid JSON" in result for result in client.results] == [True, True]
    assert project.read("a.ipynb") == broken


async def test_a_call_that_cannot_be_carried_out_changes_nothing(project, model, session):
    project.write("a.ipynb", saved(SUM))
    project.write("locked.ipynb", saved(SUM))
    project.deny("Edit(locked.ipynb)")
    client = await session(options={"mode": "acceptEdits"})
    attempts = {
        "before you change it": edits(cell_id="sum", new_source="x"),
        "<cell": READ,
        "there is no cell": edits(cell_id="nope", new_source="x"),
        "needs new_source": edits(cell_id="sum"),
        "needs cell_id": edits(edit_mode="delete"),
        "needs cell_type": edits(edit_mode="insert", new_source="x"),
        "denied by Edit": edits(notebook_path="locked.ipynb", cell_id="sum", new_source="x"),
        "with NotebookEdit": calls("Edit", file_path="a.ipynb", old_string="1 + 2", new_string='"'),
    }
    model.will(*attempts.values())
    await client.turn("Edit")

    assert [cause for cause, result in zip(attempts, client.results, strict=True) if cause not in result] == []
    assert project.read("a.ipynb") == project.read("locked.ipynb") == saved(SUM)


async def test_cells_with_no_id_keep_the_numbers_that_read_gave_them(project, model, session):
    def plain(*sources):
        cells = [{"cell_type": "raw", "metadata": {}, "source": [source]} for source in sources]
        return json.dumps({"cells": cells, "nbformat": 4, "nbformat_minor": 4}, indent=1)

    project.write("a.ipynb", plain("keep", "junk", "more junk", "precious", "old"))
    client = await session(options={"mode": "acceptEdits"})
    deletions = [edits(cell_id=f"cell-{number}", edit_mode="delete") for number in (1, 2, 2)]
    first = edits(edit_mode="insert", cell_type="raw", new_source="first")
    model.will(
        READ, [*deletions, first, edits(cell_id="cell-4", new_source="new"), READ, deletions[0] | {"id": "late"}]
    )
    await client.turn("Tidy")

    assert project.read("a.ipynb") == plain("first", "keep", "precious", "new")


async def test_a_cell_that_was_read_in_part_is_not_replaced(project, model, session):
    project.write("a.ipynb", saved(DRAW, SUM))
    client = await session(options={"mode": "acceptEdits"})
    model.will(calls("Read", file_path="a.ipynb", limit=13), edits(cell_id="sum", new_source="x = 1"))
    model.will(edits(cell_id="draw", new_source="pass"))
    await client.turn("Edit")

    assert "x = 1 + 2" in client.results[0][0]["text"]
    assert "only part of that cell" in client.results[1]
    assert project.read("a.ipynb") == saved(cell("draw", "pass"), SUM)
