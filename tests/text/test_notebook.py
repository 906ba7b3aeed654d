import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from pillion.text.cells import CellChange, by_cell, describe
from pillion.text.content import Text
from pillion.text.diff import Change, apply
from pillion.text.notebook import Malformed, Notebook

STYLES = [
    {"indent": 1, "ensure_ascii": False},  # Jupyter's.
    {"indent": 2, "ensure_ascii": True},
    {"indent": "\t", "ensure_ascii": False},
    {"separators": (",", ":"), "ensure_ascii": False},
    {"ensure_ascii": True},
]


def code(id, *source, **more):
    fields = {"cell_type": "code", "execution_count": None, "id": id, "metadata": {}, "outputs": []}
    return fields | {"source": list(source)} | more


def written(cells, **style):
    return json.dumps({"cells": cells, "metadata": {"by": "Zoë"}, "nbformat": 4, "nbformat_minor": 5}, **style)


@settings(max_examples=60)
@given(st.sampled_from(STYLES), st.integers(1, 3), st.integers(0, 2), st.text('a"\\é]},\n', min_size=1))
def test_an_edit_gives_the_bytes_that_the_files_own_writer_would(style, length, at, source):
    cells = [
        code(f"c{n}", "]},\n", "x", execution_count=n, outputs=[{"text": "1"}], metadata={"k": n})
        for n in range(length)
    ]
    notebook, at, lines = Notebook(written(cells, **style)), at % length, source.splitlines(keepends=True)
    cell, before, after = notebook.cells[at], cells[:at], cells[at + 1 :]

    replaced = code(f"c{at}", *lines, metadata={"k": at})
    assert notebook.replacing(cell, source, "code") == written([*before, replaced, *after], **style)
    prose = {"cell_type": "markdown", "id": f"c{at}", "metadata": {"k": at}, "source": lines}
    assert notebook.replacing(cell, source, "markdown") == written([*before, prose, *after], **style)
    assert notebook.inserting(cell, source, "code", "n") == written(
        [*before, cells[at], code("n", *lines), *after], **style
    )
    assert notebook.inserting(None, source, "code", "n") == written([code("n", *lines), *cells], **style)
    assert notebook.deleting(cell) == written([*before, *after], **style)
    assert Notebook(written([], **style)).inserting(None, source, "code", "n") == written([code("n", *lines)], **style)


def test_what_no_writer_would_repeat_is_kept_too():
    text = (
        '{"cells" : [ {"source":"a", "cell_type": "raw", "metadata": {"n": 1.10, "s": "\\/"}} ], "nbformat_minor": 2}'
    )
    notebook = Notebook(text)

    assert notebook.replacing(notebook.cells[0], "b", "raw") == text.replace('"a"', '"b"')
    assert "id" not in Notebook(notebook.inserting(None, "b", "raw", "n")).cells[0].fields


@pytest.mark.parametrize("text", ["", "[]", '{"worksheets": []}', '{"cells": [1]}', '{"cells": [{}]}', "[" * 100_000])
def test_what_is_no_notebook_is_malformed(text):
    with pytest.raises(Malformed):
        Notebook(text)


def test_a_change_is_shown_as_source_only_if_that_hides_nothing():
    old = Text(written([code("a", "x\n", "y")]))

    def described(text):
        return describe(old, Change(0, 1, [text]), undoes=False, among=1)

    assert described(written([code("a", "x\n", "z")])) == CellChange(["y"], ["z"], "cell 1")
    assert not described(written([code("a", "x\n", "z", outputs=[{"data": {"text/html": "<script>"}}])]))
    assert not described(written([code("a", "x\n", "z", metadata={"trusted": True})]))
    assert not described(written([code("a", "x\n", "z")]).replace("nbformat_minor", "kernel"))


def test_a_cell_that_a_diff_has_parted_is_one_change():
    def lines(*sources):
        return written([{"cell_type": "raw", "source": [one]} for one in sources], indent=1).split("\n")

    old = lines("a", "b", "c")
    at = old.index('    "a"')
    parted = [Change(at, at + 1, ['    "b"']), Change(at + 3, at + 9, [])]
    assert apply(old, parted) == lines("b", "c")
    [joined] = by_cell(old, parted)
    assert apply(old, [joined]) == lines("b", "c")
