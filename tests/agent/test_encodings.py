"""The built-in agent in files that are not UTF-8."""

import pytest

from tests.kit.model import calls, says

TEXT = "# 表示\na = 1\n\nb = 1\n"
ADDED = TEXT.replace("b = 1", "b = 1 # 追加")
READ = calls("Read", file_path="f.py")
UNASKED = {"mode": "acceptEdits"}


def edit(old, new):
    return calls("Edit", file_path="f.py", old_string=old, new_string=new)


@pytest.mark.parametrize("codec", ["shift_jis", "gbk", "utf-16"])
@pytest.mark.parametrize("tool", ["Edit", "Write"])
async def test_it_writes_in_the_reported_encoding_and_a_rewind_restores_the_bytes(editor, model, session, codec, tool):
    doc = await editor.open_encoded("f.py", TEXT, codec)
    change = edit("b = 1", "b = 1 # 追加") if tool == "Edit" else calls("Write", file_path="f.py", content=ADDED)
    model.will(READ, change, says("Done."))
    client = await session(options=UNASKED)
    await client.turn("go")
    assert "表示" in client.results[0]
    assert doc.path.read_bytes() == ADDED.encode(codec)
    await doc.shows(ADDED)

    await doc.replace("a = 1", "a = 2")
    await doc.save()
    await client.call("sessions/rewind", to=client.all("prompt")[0]["seq"], files=True, conversation=False)
    assert doc.path.read_bytes() == TEXT.replace("a = 1", "a = 2").encode(codec)


@pytest.mark.parametrize("change", [edit("b = 1", "b = 1 # 追加"), calls("Write", file_path="f.py", content=ADDED)])
async def test_with_no_report_it_is_refused_all_but_ascii(project, model, session, change):
    path = project.write("f.py", TEXT.encode("shift_jis"))
    model.will(READ, change, edit("a = 1", "a = 2"), says("Done."))
    client = await session(options=UNASKED)
    await client.turn("go")
    assert "its encoding is unknown" in client.results[1]
    assert path.read_bytes() == TEXT.replace("a = 1", "a = 2").encode("shift_jis")


@pytest.mark.parametrize(("reports", "cause"), [(True, "cannot hold '😀'"), (False, "its encoding is unknown")])
async def test_unsaved_text_gets_nothing_that_its_file_could_not_hold(editor, model, session, reports, cause):
    doc = await editor.open_encoded("f.py", TEXT, "shift_jis", reports=reports)
    await doc.replace("b = 1", "b = '追加'")
    model.will(READ, edit("b = '追加'", "b = '😀'"), edit("b = '追加'", "c = '追加'"), says("Done."))
    client = await session(options=UNASKED)
    await client.turn("go")
    assert cause in client.results[1]
    await doc.shows(TEXT.replace("b = 1", "c = '追加'"))
    assert doc.path.read_bytes() == TEXT.encode("shift_jis")


async def test_a_new_file_gets_the_encoding_of_its_empty_buffer(editor, model, session):
    doc = await editor.open("f.py", shown="")
    await doc.report_encoding("cp932")
    model.will(calls("Write", file_path="f.py", content=TEXT), says("Done."))
    await (await session(options=UNASKED)).turn("go")
    assert doc.path.read_bytes() == TEXT.encode("cp932")
    await doc.shows(TEXT)
