import json

import pytest

from tests.e2e.stories import CART
from tests.e2e.test_gemini_cli import replaces
from tests.kit.client import Client
from tests.kit.gemini import Gemini, GeminiModel
from tests.kit.model import calls, says
from tests.kit.real import Claude

pytestmark = pytest.mark.real


async def test_three_agents_change_one_file_and_nothing_is_lost(project, model):
    path, gemini_model = project.write("cart.py", CART), GeminiModel(model)
    doc = await (await project.editor()).open("cart.py")
    await doc.type(line=2, text="# my unsaved note\n")
    Gemini.install(project)
    await project.do("setup", "gemini")
    gemini, claude = await Gemini.start(project, gemini_model), await Claude.start(project, model)
    built_in = await Client.open(project, model)

    def edits(request):
        """Each reads, edits, and starts again if its edit fails, as a model would."""
        told = json.dumps(request["messages"])
        old, new = ("sum(", "max(") if "Use the largest" in told else ("upper", "lower")
        blocks = [block for one in request["messages"] if isinstance(one["content"], list) for block in one["content"]]
        used = [block["name"] for block in blocks if block["type"] == "tool_use"]
        if not used or [block for block in blocks if block["type"] == "tool_result"][-1].get("is_error"):
            return calls("Read", file_path=str(path))
        edit = calls("Edit", file_path=str(path), old_string=old, new_string=new)
        return edit if used[-1] == "Read" else says("Edit done.")

    model.always(edits)
    gemini_model.will(replaces(path, "RATE = 1", "RATE = 2"), says("Edit done."))
    await gemini.prompt("Raise the rate")
    await project.review()
    await claude.prompt("Use the largest")
    await project.review(count=2)
    await built_in.prompt("Quieten the label")
    await project.review(count=3)

    names, reviews = ["gemini-cli", "claude-code", "pillion"], await project.reviews()
    assert [one["name"] for one in (await project.status())["agents"]] == names
    assert [hunk["agent"] for review in reviews for hunk in review["hunks"]] == names
    for review in reviews:
        await project.do("review", "accept", review["id"])

    await gemini.shows("Edit done.")
    await claude.shows("Edit done.")
    await built_in.next("turn_end")
    changed = CART.replace("RATE = 1", "RATE = 2").replace("sum(", "max(").replace("upper", "lower")
    await doc.shows(changed.replace("\n\n\ndef total", "\n\n# my unsaved note\n\ndef total"))
    assert (doc.on_disk, await project.reviews()) == (changed, [])
    assert {entry["agent"] for entry in await project.json("sent", "-n", 500)} == set(names)
