"""An editor restarts its language server, and opens its unsaved buffers again through a new shim."""

import pytest

CART = "total = 0\n\nrate = 1\n\nlabel = 'a'\n"
THEIRS = CART.replace("rate = 1", "rate = 2")
MERGED = THEIRS.replace("total = 0", "total = 5")
PLUGIN = {"pillionPlugin": 1}


async def type_and_merge(project, **habits):
    editor = await project.editor(**habits)
    doc = await editor.open("f.py", CART)
    await doc.replace("total = 0", "total = 5")
    project.write("f.py", THEIRS)
    await doc.shows(MERGED)
    return editor


@pytest.mark.parametrize("has_quit", [True, False])
@pytest.mark.parametrize("typed_meanwhile", ["", "# more\n"])
async def test_it_just_saves(project, has_quit, typed_meanwhile):
    before = await type_and_merge(project, options=PLUGIN)
    if has_quit:
        await before.quit()
    editor = await project.editor(options=PLUGIN)
    doc = await editor.open("f.py", shown=MERGED + typed_meanwhile)
    assert [(merged["uri"], merged["clean"]) for merged in editor.got("pillion/merged")] == [(doc.uri, False)]
    await doc.save()
    assert await project.reviews() == []


async def test_a_disk_change_in_between_is_merged(project):
    await (await type_and_merge(project)).quit()
    project.write("f.py", THEIRS.replace("'a'", "'b'"))
    doc = await (await project.editor()).open("f.py", shown=MERGED)
    await doc.shows(MERGED.replace("'a'", "'b'"))
    await doc.save()
    assert await project.reviews() == []


@pytest.mark.parametrize("typed_meanwhile", ["", "# more\n"])
async def test_a_buffer_that_is_restored_from_before_the_merge_is_merged_again(project, typed_meanwhile):
    await (await type_and_merge(project)).quit()
    backup = CART.replace("total = 0", "total = 5") + typed_meanwhile
    doc = await (await project.editor()).open("f.py", shown=backup)
    await doc.shows(MERGED + typed_meanwhile)
    await doc.save()
    assert await project.reviews() == []


async def test_a_buffer_that_is_restored_without_its_last_keystrokes_just_saves(project):
    before = await project.editor()
    await (await before.open("f.py", CART)).replace("total = 0", "total = 0 + tax")
    await before.quit()
    doc = await (await project.editor()).open("f.py", shown=CART.replace("total = 0", "total = 0 + t"))
    await doc.save()
    assert await project.reviews() == []


async def test_a_buffer_in_which_a_line_was_only_deleted_just_saves(project):
    before = await project.editor()
    await (await before.open("f.py", CART)).replace("rate = 1\n", "")
    await before.quit()
    doc = await (await project.editor()).open("f.py", shown=CART.replace("rate = 1\n", ""))
    await doc.save()
    assert await project.reviews() == []


@pytest.mark.parametrize("newer", [THEIRS, CART + "added = True\n"], ids=["changed", "added"])
async def test_a_window_that_is_behind_the_disk_is_not_taken_for_one_that_undid_the_merge(project, newer):
    undone = await (await project.editor()).open("f.py", CART)
    project.write("f.py", newer)
    await undone.shows(newer)
    await undone.replace(newer, CART)
    await undone.editor.quit()
    behind = await (await project.editor()).open("f.py", shown=CART)
    await behind.save()
    await project.do("review", "accept", (await project.review("conflict"))["id"])
    await behind.shows(newer)


async def test_a_buffer_that_is_opened_again_without_its_typing_is_told_of_no_merge(project):
    editor = await project.editor(options=PLUGIN)
    doc = await editor.open("f.py", CART)
    await doc.replace("total = 0", "total = 0 + tax")
    await doc.close()
    await editor.open("f.py")
    assert editor.got("pillion/merged") == []


async def test_a_buffer_that_we_never_saw_is_still_guarded(project):
    await (await type_and_merge(project, options=PLUGIN)).quit()
    editor = await project.editor(options=PLUGIN)
    doc = await editor.open("f.py", shown=CART.replace("total = 0", "total = 7"))
    await doc.save()
    assert "+ rate = 2" in await project.do("review", "show", (await project.review("conflict"))["id"])
    assert editor.got("pillion/merged") == []


async def test_a_restart_does_not_make_it_safe_to_change_the_disks_line_endings(project):
    before = await project.editor(options=PLUGIN)
    doc = await before.open("f.py", CART)
    await doc.replace("total = 0", "total = 5")
    project.write("f.py", THEIRS.replace("\n", "\r\n"))
    await doc.shows(MERGED)
    await before.quit()
    editor = await project.editor(options=PLUGIN)
    await editor.open("f.py", shown=MERGED)
    assert editor.got("pillion/merged") == []
