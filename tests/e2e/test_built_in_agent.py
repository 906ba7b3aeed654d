import pytest

from tests.e2e.stories import CART
from tests.e2e.test_neovim_plugin import RUFF
from tests.kit.model import calls, says
from tests.kit.real import Neovim

pytestmark = pytest.mark.real


async def test_the_next_request_carries_the_reason_and_the_new_lint_error(project, model):
    model.strict = True
    project.write("cart.py", CART)
    await project.do("setup", "nvim")
    editor = await Neovim.start(project, "cart.py", config=RUFF, env=model.env)
    wished = CART.replace("* RATE", "* missing_rate").replace("upper", "lower")
    model.will(calls("Read", file_path="cart.py"), calls("Write", file_path="cart.py", content=wished))
    model.will(says("I kept the label as it was.\n\nThe rate still needs a name."))

    await editor.type("4GVj\\pp")
    await editor.shows("Ask Pillion")
    await editor.type("use the new rate\r")
    await editor.shows("pillion · 1 of 2", "waits for your review")
    assert "def total(items):\\n    return sum(items) * RATE" in model.transcript
    await editor.type("gg]h\\pa")
    await editor.shows("accepted")
    await editor.type("]h\\pwlabels stay loud\r")

    await editor.shows("I kept the label", "missing_rate", without=["Press ENTER"])
    assert "labels stay loud" in model.transcript
    assert "Undefined name `missing_rate`" in model.transcript
    assert project.read("cart.py") == CART.replace("* RATE", "* missing_rate")
    await editor.type("\\po")
    await editor.shows("The rate still needs a name.")
