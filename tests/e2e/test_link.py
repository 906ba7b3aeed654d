import pytest

from tests.e2e.stories import CART
from tests.kit.far import Far
from tests.kit.model import calls, says
from tests.kit.real import Claude
from tests.kit.world import World

pytestmark = pytest.mark.real
WISHED = CART.replace("RATE = 1", "RATE = 2").replace("upper", "lower")


@pytest.fixture
def world(tmp_path, island):
    """Only the far end is on the island, so the two have no network in common."""
    world = World(tmp_path)
    yield world
    world.close()


async def test_claude_code_in_another_namespace_gets_a_selection_and_has_a_diff_reviewed(
    project, editor, island, model
):
    doc = await editor.open("cart.py", CART)
    far = await Far(project, island=island).link()
    claude = await Claude.start(far, model, command=("claude", "--ide"))
    await doc.select("RATE = 1\n\n\n")
    await claude.shows("3 lines selected")
    await project.world.kill_daemon()
    await claude.is_connected()
    await doc.select("RATE = 1")
    await claude.shows("1 line selected")

    path = str(far.root / "cart.py")
    edit = calls("Edit", file_path=path, old_string=CART[:-1], new_string=WISHED[:-1])
    model.will(calls("Read", file_path=path), edit, says("Edit done."))
    await claude.prompt("Raise the rate")
    await doc.choose("Accept hunk")
    await project.do("review", "reject", (await project.review())["id"])

    await claude.shows("Edit done.")
    await doc.shows(CART.replace("RATE = 1", "RATE = 2"))
    assert f"{path}:\\nRATE = 1" in model.transcript
    assert str(project.root) not in "".join(model.bodies)
    assert (doc.on_disk, model.tool_errors) == (doc.text, [])
