import pytest

from tests.kit.agent import Refusal
from tests.kit.waiting import until

CART = "total = 0\n\nrate = 1\n"


async def test_an_agent_that_starts_later_gets_the_selection(project, editor):
    await (await editor.open("cart.py", CART)).select("rate = 1")
    selection = await (await project.agent()).hears_selection("rate = 1")
    assert selection["filePath"] == str(project.root / "cart.py")
    assert selection["selection"]["start"] == {"line": 2, "character": 0}


async def test_a_closed_buffer_leaves_no_selection(project, editor):
    doc = await editor.open("cart.py", CART)
    await doc.select("rate")
    await doc.close()
    agent = await project.agent()
    assert (await agent.ask("getLatestSelection"))["success"] is False
    await (await editor.open("tax.py", "tax = 2\n")).select("tax")
    await agent.hears_selection("tax")
    assert "rate" not in "".join(agent.frames)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16", "utf-32"])
async def test_agents_get_columns_in_utf16(project, agent, encoding):
    editor = await project.editor(encoding=encoding)
    await (await editor.open("cart.py", "😀 café!\n")).select("café")
    where = (await agent.hears_selection("café"))["selection"]
    assert (where["start"]["character"], where["end"]["character"]) == (3, 7)


async def test_what_moves_clears_and_keeps_a_selection(editor, agent):
    doc = await editor.open("cart.py", CART)

    async def selected():
        answer = await agent.ask("getCurrentSelection")
        return answer["success"] and (answer["text"], answer["selection"]["start"]["line"])

    await doc.select("rate")
    await doc.type(line=0, text="# mine\n")
    assert await selected() == ("rate", 3)
    await doc.replace("1", "3")
    assert not await selected()

    await doc.select("rate")
    await agent.propose("cart.py", CART.replace("0", "9"))
    await doc.has_hunks(1)
    await doc.select("total")
    assert await selected() == ("rate", 3)
    await doc.select("#")
    assert not await selected()


async def test_diagnostics_from_a_code_action_are_kept_with_their_age_but_never_our_own(editor, agent):
    doc = await editor.open("cart.py", CART)
    await agent.propose("cart.py", CART.replace("1", "2"))
    theirs = {"range": doc.range_of("rate"), "message": "unused", "severity": 2, "source": "lint", "code": 7}
    await doc.select("rate", [theirs, *await doc.has_hunks(1)])
    await doc.type(line=0, text="\n")

    [file] = await agent.ask("getDiagnostics", uri=doc.uri)
    [item] = file["diagnostics"]
    assert item.pop("ageSeconds") >= 0
    assert item == theirs | {"range": doc.range_of("rate"), "severity": "Warning", "code": "7"}

    await doc.replace("rate", "ratio")
    [file] = await agent.ask("getDiagnostics")
    assert (file["status"], file["diagnostics"]) == ("partial", [])


async def test_a_clean_buffer_yields_to_the_disk_at_once(project, editor, agent):
    editor.refuse_edits()
    doc = await editor.open("cart.py", CART)
    await doc.select("rate = 1")
    project.write("cart.py", "total = 0\n\nrate = 5\n")
    assert (await agent.ask("getCurrentSelection"))["success"] is False
    assert (await agent.ask("checkDocumentDirty", filePath=str(doc.path)))["isDirty"] is False
    assert await project.do("context", "cart.py") == "total = 0\n\nrate = 5\n"


async def test_unsaved_text_comes_from_the_editor_focused_last(project, editor):
    first = await editor.open("cart.py", CART)
    second = await (await project.editor()).open("cart.py")
    await second.type(line=0, text="# second\n")
    await first.type(line=0, text="# first\n")
    assert await project.do("context", "cart.py") == "# first\n" + CART


async def test_an_odd_name_round_trips(project, editor, agent):
    name = "my dir/a #1 100% 日本.py"
    doc = await editor.open(name, CART)
    actions = await doc.select("rate", [{"range": doc.range_of("rate"), "message": "unused"}])
    assert (await agent.hears_selection("rate"))["filePath"] == str(doc.path)
    await editor.run(actions[-1])
    assert await until(lambda: agent.heard("at_mentioned")) == [
        {"filePath": str(doc.path), "lineStart": 2, "lineEnd": 2}
    ]
    [file] = await agent.ask("getDiagnostics", uri=f"file://{doc.path}")
    assert (file["uri"], len(file["diagnostics"])) == (f"file://{doc.path}", 1)

    proposal = await agent.propose(name, CART.replace("1", "2"))
    await doc.choose("Accept all")
    await proposal.written()
    await doc.shows(CART.replace("1", "2"))


async def test_a_mention_counts_lines_as_they_are_on_disk(editor, agent):
    doc = await editor.open("cart.py", CART)
    await doc.type(line=0, text="# one\n# two\n")
    await editor.run((await doc.select("rate"))[-1])
    [mention] = await until(lambda: agent.heard("at_mentioned"))
    assert (mention["lineStart"], mention["lineEnd"]) == (2, 2)


@pytest.mark.parametrize("through_link", ["editor", "agent"])
async def test_a_project_reached_through_a_symlink_still_pairs(project, tmp_path, through_link):
    (link := tmp_path / "link").symlink_to(project.root)
    editor = await project.editor(link if through_link == "editor" else None)
    agent = await project.agent()
    agent.root = link if through_link == "agent" else project.root
    doc = await editor.open("cart.py", CART)
    await doc.select("rate")
    assert (await agent.hears_selection("rate"))["filePath"] == str(project.root / "cart.py")

    proposal = await agent.propose("cart.py", CART.replace("1", "2"))
    await doc.choose("Accept all")
    await proposal.written()
    await doc.shows(CART.replace("1", "2"))
    assert list(editor.diagnostics) == [doc.uri]


async def test_nothing_crosses_between_projects_with_similar_names(project, editor, agent, new_project):
    other = new_project("app-2")
    other_editor, other_agent = await other.editor(), await other.agent()
    doc, other_doc = await editor.open("a.py", "apple\n"), await other_editor.open("b.py", "berry\n")
    await doc.select("apple")
    await other_doc.select("berry")
    await agent.hears_selection("apple")
    await other_agent.hears_selection("berry")
    with pytest.raises(Refusal, match="outside the workspace"):
        await (await agent.propose(other_doc.path, "plum\n")).answer()
    assert "berry" not in "".join(agent.frames)
    assert "apple" not in "".join(other_agent.frames)


async def test_an_editor_with_no_root_joins_the_folder_that_it_started_in(new_project):
    project = new_project("plain", git=False)
    editor = await project.editor(rootless=True)
    doc = await editor.open("src/cart.py", CART)
    agent = await project.agent(lock=project.lock())
    await doc.select("rate")
    await agent.hears_selection("rate")
