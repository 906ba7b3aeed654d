"""Files that are not UTF-8, with and without a plugin that reports their encoding."""

import pytest

from pillion.text.content import Text
from pillion.text.encodings import SeenText, codec_named
from tests.kit.agent import Refusal
from tests.kit.mcp_client import McpClient
from tests.kit.waiting import until

# A codec, a word that is in the file, and another that the codec can hold. 表 and 乗 end in a backslash's byte.
SAMPLES = [("cp932", "表示", "追加"), ("gbk", "乗法", "添加"), ("cp1252", "café", "€uro"), ("utf-16", "表示", "追加😀")]
each_encoding = pytest.mark.parametrize(("codec", "word", "other"), SAMPLES, ids=[sample[0] for sample in SAMPLES])


def source(word):
    return f"# {word}\na = 1\n\nb = 1\n\nc = 1 # {word}\n"


JAPANESE = source("表示")


async def answer(project, choice, kind="proposed"):
    return await project.run("review", choice, (await project.review(kind))["id"])


@pytest.mark.parametrize(
    ("name", "codec"),
    [("SJIS", "shift_jis"), ("utf-8-sig", "utf-8"), ("klingon", None), ("base64", None), ("", None), ("a\0", None)],
)
def test_only_a_text_encoding_can_be_reported(name, codec):
    assert codec_named(name) == codec


def test_a_file_that_its_codec_would_write_differently_is_not_decoded_for_writing():
    file = Text.of(b"\xfb\xfc\n")  # Python writes this character with the other of its two codes.
    assert (file.shown_as("cp932").raw, file.read_as("cp932")) == ("髙\n", None)


def test_only_bytes_that_the_editor_has_shown_can_be_read():
    seen = SeenText()
    seen.learn(Text.of("x = 'é' # ü".encode("latin-1")).lines, ["x = 'é' # ü"])
    assert seen.read(Text.of("y = 'é' + z # ü!".encode("latin-1")).lines) == ["y = 'é' + z # ü!"]
    assert seen.read(Text.of("x = 'è' # ü".encode("latin-1")).lines) is None


@each_encoding
async def test_typing_and_a_disk_change_merge_in_a_reported_encoding(project, editor, codec, word, other):
    doc = await editor.open_encoded("f.py", source(word), codec)
    await doc.replace("a = 1", f"a = '{word}'")
    project.write("f.py", source(word).replace("b = 1", f"b = '{other}'").encode(codec))
    await doc.shows(source(word).replace("a = 1", f"a = '{word}'").replace("b = 1", f"b = '{other}'"))
    await editor.is_told("is safe")
    await doc.save()
    assert await project.reviews() == []


@pytest.mark.slow
@each_encoding
@pytest.mark.parametrize("restarts", [False, True])
async def test_with_no_report_an_overwritten_change_comes_back_exactly(project, editor, codec, word, other, restarts):
    doc = await editor.open_encoded("f.py", source(word), codec, reports=False)
    await doc.replace("a = 1", f"a = '{word}'")
    typed = doc.text
    project.write("f.py", source(word).replace("b = 1", f"b = '{other}'").encode(codec))
    await doc.save()
    await editor.is_told("Conflict in f.py", "Your save")
    if restarts:
        await project.world.kill_daemon()
        await editor.settled()
    assert (await answer(project, "accept", "conflict")).status == 0
    assert doc.path.read_bytes() == typed.replace("b = 1", f"b = '{other}'").encode(codec)
    assert (doc.text, editor.got("workspace/applyEdit")) == (typed, [])


@each_encoding
async def test_with_no_report_a_plain_save_is_no_conflict(project, editor, codec, word, other):
    doc = await editor.open_encoded("f.py", source(word), codec, reports=False)
    for line in (1, 3):
        await doc.type(line, f"# {other}\n")
        await doc.save()
    assert (await project.reviews(), editor.notices) == ([], [])


@pytest.mark.parametrize(("codec", "word", "other"), SAMPLES[:3])
async def test_with_no_report_an_ascii_change_is_still_merged(project, editor, codec, word, other):
    doc = await editor.open_encoded("f.py", source(word), codec, reports=False)
    await doc.replace("a = 1", f"a = '{other}'")
    project.write("f.py", source(word).replace("c = 1", "c = 2").encode(codec))
    await doc.shows(source(word).replace("a = 1", f"a = '{other}'").replace("c = 1", "c = 2"))


@pytest.mark.slow
async def test_a_change_that_we_cannot_decode_is_noticed_though_the_daemon_was_away(project, editor):
    doc = await editor.open_encoded("f.py", JAPANESE, "cp932", reports=False)
    await doc.replace("a = 1", "a = 2")
    await project.do("stop")
    project.write("f.py", JAPANESE.replace("# 表示\na", "# 追加\na").encode("cp932"))
    await project.do("up")

    async def is_back():
        return (await project.json("context"))["files"]

    await until(is_back)
    await doc.save()
    await answer(project, "accept", "conflict")
    assert "追加".encode("cp932") in doc.path.read_bytes()


@pytest.mark.parametrize("reports", [True, False])
@pytest.mark.parametrize("codec", ["cp932", "utf-16"])
async def test_a_file_that_was_converted_on_disk_is_not_merged_and_can_be_had_back(project, editor, codec, reports):
    doc = await editor.open_encoded("f.py", JAPANESE, codec, reports=reports)
    project.write("f.py", converted := source("追加"))
    await editor.is_told("reload it")
    await doc.save()
    await answer(project, "accept", "conflict")
    assert (doc.on_disk, doc.text) == (converted, JAPANESE)


@pytest.mark.parametrize(("loaded_as", "saved_as"), [("cp932", "cp932"), ("cp932", "utf-8"), ("utf-8", "cp932")])
async def test_utf8_that_is_written_straight_after_a_save_is_not_garbled(project, editor, loaded_as, saved_as):
    doc = await editor.open_encoded("f.py", JAPANESE, loaded_as)
    await doc.report_encoding("cp932")
    doc.path.write_bytes(JAPANESE.encode(saved_as))
    project.write("f.py", converted := JAPANESE.replace("b = 1", "b = '追加'"))
    editor.notify("textDocument/didSave", {"textDocument": doc.id})
    await until(lambda: doc.text != JAPANESE or "reload it" in str(editor.notices))
    assert doc.text in (JAPANESE, converted)
    assert doc.on_disk == converted


@pytest.mark.slow
@each_encoding
@pytest.mark.parametrize("is_piped_from_the_file", [False, True])
async def test_a_proposal_is_written_in_the_reported_encoding(
    project, editor, codec, word, other, is_piped_from_the_file
):
    doc = await editor.open_encoded("f.py", source(word).replace("\n", "\r\n"), codec)
    wished = source(word).replace("b = 1", f"b = '{other}'")
    is_raw = is_piped_from_the_file and codec != "utf-16"
    command = project.propose("f.py", stdin=wished.encode(codec if is_raw else "utf-8"))
    assert len((await project.review())["hunks"]) == 1
    await answer(project, "accept")
    assert (await command).status == 0
    assert doc.path.read_bytes() == wished.replace("\n", "\r\n").encode(codec)
    await doc.shows(wished.replace("\n", "\r\n"))


@pytest.mark.parametrize("patch_codec", ["utf-8", "cp932"])
async def test_a_patch_may_be_in_either_encoding(project, editor, patch_codec):
    doc = await editor.open_encoded("f.py", JAPANESE, "cp932")
    patch = "--- f.py\n+++ f.py\n@@ -1,2 +1,2 @@\n # 表示\n-a = 1\n+a = '追加'\n"
    command = project.propose("--patch", stdin=patch.encode(patch_codec))
    await answer(project, "accept")
    await command
    assert doc.path.read_bytes() == JAPANESE.replace("a = 1", "a = '追加'").encode("cp932")


@pytest.mark.parametrize(
    ("report", "stdin", "cause"),
    [
        ("cp932", (JAPANESE + "# 😀\n").encode(), "cannot hold '😀'"),
        ("cp932", JAPANESE.encode("cp932") + "# 追加\n".encode(), "neither all UTF-8 nor all cp932"),
        ("klingon", JAPANESE.encode("cp932") + "# 追加\n".encode(), "its encoding is unknown"),
        ("utf-8", (JAPANESE + "# 追加\n").encode(), "its encoding is unknown"),
    ],
    ids=["lacking", "mixed", "unknown", "wrong"],
)
async def test_a_proposal_that_does_not_fit_the_file_is_refused(project, editor, report, stdin, cause):
    doc = await editor.open_encoded("f.py", JAPANESE, "cp932", reports=False)
    await doc.report_encoding(report)
    outcome = await project.propose("f.py", stdin=stdin)
    assert outcome.status == 2
    assert cause in outcome.err
    assert doc.path.read_bytes() == JAPANESE.encode("cp932")


async def test_bytes_in_another_encoding_are_not_added_to_a_utf8_file(project):
    project.write("f.py", JAPANESE)
    outcome = await project.propose("f.py", stdin=JAPANESE.encode() + "# 追加\n".encode("cp932"))
    assert (outcome.status, project.read("f.py")) == (2, JAPANESE)
    assert "is UTF-8, and some of the new text is not" in outcome.err


async def test_utf8_that_is_written_into_an_ascii_file_is_not_read_in_the_reported_encoding(project, editor):
    doc = await editor.open_encoded("f.py", source("plain"), "cp1252")
    await doc.replace("a = 1", "a = 2")
    project.write("f.py", source("plain").replace("b = 1", "b = 'é'"))
    await editor.is_told("Reloading drops your unsaved typing")
    assert doc.text == source("plain").replace("a = 1", "a = 2")


async def test_a_save_as_utf8_that_the_editor_did_not_report_leaves_the_buffer_alone(project, editor):
    doc = await editor.open_encoded("f.py", source("café"), "latin-1")
    doc.codec = "utf-8"
    await doc.save()
    project.write("f.py", changed := source("café").replace("b = 1", "b = 'ü'"))
    await doc.shows(changed)
    assert await project.reviews() == []


async def test_editors_that_disagree_about_the_encoding_have_told_us_nothing(project, editor):
    doc = await editor.open_encoded("f.py", JAPANESE, "cp932")
    other = await (await project.editor()).open("f.py", shown=doc.path.read_bytes().decode("latin-1"))
    await other.report_encoding("latin1")
    assert "its encoding is unknown" in (await project.propose("f.py", stdin=JAPANESE + "# 追加\n")).err


@pytest.mark.slow
async def test_a_new_encoding_counts_from_the_save_that_converts_the_file(project, editor):
    doc = await editor.open_encoded("f.py", source("café"), "utf-8")
    await doc.report_encoding("latin1")
    for codec in ("utf-8", "latin-1"):
        command = project.propose("f.py", stdin=(wished := doc.text + "# ü\n"))
        await answer(project, "accept")
        await command
        assert doc.path.read_bytes() == wished.encode(codec)
        await doc.shows(wished)
        doc.codec = "latin-1"
        await doc.save()
    assert await project.reviews() == []


@pytest.mark.slow
@pytest.mark.parametrize("codec", ["cp932", "utf-16"])
@pytest.mark.parametrize("restarts", [False, True])
async def test_typing_from_before_the_report_is_not_taken_for_the_files_text(project, editor, codec, restarts):
    project.write("f.py", JAPANESE.encode(codec))
    doc = await editor.open("f.py", shown=(typed := JAPANESE.replace("# 表示\na", "# 表示入力\na")))
    await doc.report_encoding(codec)
    if restarts:
        await project.world.kill_daemon()
        await editor.settled()
    project.write("f.py", JAPANESE.replace("b = 1", "b = 2").encode(codec))
    await doc.shows(typed.replace("b = 1", "b = 2"))


@pytest.mark.parametrize("reports_first", [True, False])
@pytest.mark.parametrize("first_read_as", ["latin-1", "utf-8"])
async def test_a_file_that_is_read_again_in_another_encoding_is_followed_in_that(
    project, editor, reports_first, first_read_as
):
    path = project.write("f.py", JAPANESE.encode("cp932"))
    doc = await editor.open("f.py", shown=path.read_bytes().decode(first_read_as, "replace"))
    await doc.report_encoding(first_read_as)
    if reports_first:
        await doc.report_encoding("cp932")
    await doc.replace(doc.text, JAPANESE)
    if not reports_first:
        await doc.report_encoding("cp932")
    project.write("f.py", source("追加").encode("cp932"))
    await doc.shows(source("追加"))
    await doc.replace("a = 1", "a = 2")
    doc.codec = "cp932"
    await doc.save()
    assert await project.reviews() == []


@pytest.mark.slow
async def test_the_encoding_outlives_the_daemon(project, editor):
    doc = await editor.open_encoded("f.py", JAPANESE, "utf-16")
    await doc.replace("a = 1", "a = 2")
    await project.world.kill_daemon()
    project.write("f.py", JAPANESE.replace("b = 1", "b = '追加'").encode("utf-16"))
    await doc.shows(JAPANESE.replace("a = 1", "a = 2").replace("b = 1", "b = '追加'"))


@pytest.mark.parametrize("reports", [True, False])
async def test_an_edited_hunk_must_fit_the_file(project, editor, reports):
    doc = await editor.open_encoded("f.py", JAPANESE, "cp932", reports=reports)
    command = project.propose("f.py", stdin=JAPANESE.replace("b = 1", "b = 2").encode("cp932"))
    place = {"review": (await project.review())["id"], "hunk": 1}
    assert "error" in await editor.request("pillion/edit", place | {"text": "b = '😀'"})
    assert ("error" not in await editor.request("pillion/edit", place | {"text": "b = '追加'"})) == reports
    await answer(project, "accept")
    await command
    assert doc.path.read_bytes() == JAPANESE.replace("b = 1", "b = '追加'" if reports else "b = 2").encode("cp932")


@pytest.mark.slow
@pytest.mark.parametrize("reports", [True, False])
async def test_an_mcp_clients_edit_is_in_the_files_encoding_or_refused(project, editor, reports):
    doc = await editor.open_encoded("f.py", JAPANESE, "cp932", reports=reports)
    client = await McpClient.start(project)
    change = {"path": "f.py", "old_text": "b = 1", "new_text": "b = '追加'", "wait_seconds": 0}
    if not reports:
        with pytest.raises(Refusal, match="its encoding is unknown"):
            await client.call("propose_edit", **change)
        return
    await client.call("propose_edit", **change)
    await answer(project, "accept")
    await doc.shows(JAPANESE.replace("b = 1", "b = '追加'"))
    assert doc.path.read_bytes() == doc.text.encode("cp932")


@pytest.mark.parametrize("reports", [True, False])
async def test_an_outside_agent_is_never_told_to_add_utf8_to_such_a_file(editor, agent, reports):
    doc = await editor.open_encoded("f.py", JAPANESE, "cp932", reports=reports)
    proposal = await agent.propose("f.py", doc.path.read_bytes().decode(errors="replace") + "# 追加\n")
    with pytest.raises(Refusal, match="is in cp932" if reports else "is not UTF-8"):
        await proposal.answer()


@pytest.mark.slow
async def test_an_outside_agents_ascii_edit_loses_no_text_and_the_encoding_can_be_restored(project, editor, agent):
    doc = await editor.open_encoded("f.py", JAPANESE, "cp932")
    proposal = await agent.propose("f.py", doc.path.read_bytes().decode(errors="replace").replace("b = 1", "b = 2"))
    await answer(project, "accept")
    await proposal.written()
    wished = JAPANESE.replace("b = 1", "b = 2")
    assert doc.on_disk == wished
    await project.review("applied")
    await project.world.kill_daemon()
    await editor.settled()
    await answer(project, "reject", "applied")
    assert doc.path.read_bytes() == wished.encode("cp932")
    await doc.shows(wished)


@pytest.mark.slow
@pytest.mark.parametrize("codec", ["cp932", "utf-16", "iso-2022-jp"])
@pytest.mark.parametrize("is_open", [True, False])
async def test_a_conflict_is_settled_in_the_files_encoding_even_after_its_editor_has_gone(
    project, editor, codec, is_open
):
    doc = await editor.open_encoded("f.py", JAPANESE, codec)
    await doc.replace("b = 1", "b = 2")
    project.write("f.py", (theirs := JAPANESE.replace("b = 1", "b = '追加'")).encode(codec))
    await project.review("conflict")
    await doc.save()
    if not is_open:
        await doc.close()
        await project.world.kill_daemon()
        await editor.settled()
    assert (await answer(project, "accept", "conflict")).status == 0
    if is_open:
        await doc.shows(theirs)
        await doc.save()
    assert doc.path.read_bytes() == theirs.encode(codec)


@pytest.mark.slow
@each_encoding
async def test_undoing_a_commands_change_gives_back_the_exact_bytes(project, editor, codec, word, other):
    doc = await editor.open_encoded("f.py", source(word), codec)
    draft = project.world.home / "draft"
    draft.write_bytes(source(other).encode(codec))
    await project.do("watch", "--", "cp", draft, "f.py")
    await doc.shows(source(other))
    await answer(project, "reject", "applied")
    assert doc.path.read_bytes() == source(word).encode(codec)
    await doc.shows(source(word))
