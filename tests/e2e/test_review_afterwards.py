import json

import pytest

from tests.e2e.stories import let_it_run, undo_is_told
from tests.kit.model import calls, says
from tests.kit.real import Claude, Neovim

pytestmark = pytest.mark.real


async def test_four_unasked_changes_are_undone_in_neovim_and_the_model_hears_why(project, model):
    claude, is_as_before = await let_it_run(project, model)
    await project.do("setup", "nvim")
    editor = await Neovim.start(project, "cart.py", config="", size=(120, 30))
    await editor.shows("4 hunks]", "RATE = 1", "RATE = 2", "applied")
    await editor.type("gg\\pwthe rate is fixed\r")
    for left in ("3 hunks]", "2 hunks]", "1 hunk]"):
        await editor.shows(left)
        await editor.type("]H")
        await editor.shows("[Reject")
        await editor.type("\\pr")
    await editor.shows("[claude-code]")
    assert is_as_before()
    await undo_is_told(claude, model, "the rate is fixed")


async def test_a_plain_claude_is_captured_after_setup_beside_the_users_own_hooks(project, model):
    own = {"hooks": {"Stop": [{"hooks": [{"type": "command", "command": "touch $HOME/stopped"}]}]}}
    settings = project.write(project.world.home / ".claude/settings.json", json.dumps(own))
    for _ in range(2):
        await project.do("setup", "claude")
    await project.do("up")
    claude = await Claude.start(project, model, command=("claude", "--ide"), mode="acceptEdits")
    model.will(calls("Write", file_path=str(project.root / "new.py"), content="x\n"), says("Written."))
    await claude.prompt("Make a file")
    assert (await project.review("applied"))["name"] == "new.py"
    assert len(json.loads(settings.read_text())["hooks"]["Stop"]) == 2
    await project.do("setup", "claude", "--remove")
    assert settings.read_text() == json.dumps(own)
