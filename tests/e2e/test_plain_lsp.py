import pytest

from tests.e2e.stories import half_accept_then_save_and_edit_again
from tests.kit.real import Helix, Neovim

pytestmark = pytest.mark.real


@pytest.mark.parametrize("editor_class", [Neovim, Helix])
async def test_a_two_hunk_edit_is_half_accepted_beside_unsaved_typing(project, model, editor_class):
    await half_accept_then_save_and_edit_again(project, model, editor_class)
