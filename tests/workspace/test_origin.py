"""Each review is stamped with the session, turn and call that it was made in."""

import asyncio

import pytest

from pillion.store.database import Database
from pillion.text.content import Text
from pillion.workspace.registry import Registry
from pillion.workspace.review.answers import Answer
from pillion.workspace.review.model import UNKNOWN_ORIGIN, Choice, Kind, Origin
from pillion.workspace.review.proposals import WriteOptions
from tests.kit.waiting import until

ORIGIN = Origin("session-1", "turn-1", "call-1")


@pytest.fixture
async def registry(tmp_path):
    registry = Registry(Database(tmp_path / "db"))
    yield registry
    registry.shut_down()


@pytest.fixture
def file(tmp_path):
    (root := tmp_path.resolve() / "app").mkdir()
    (root / "f.py").write_text("a = 1\n")
    return root / "f.py"


@pytest.fixture
async def workspace(registry, file):
    return registry.open(file.parent)


async def open_review(workspace, kind):
    await until(lambda: any(review.kind is kind for review in workspace.reviews))
    [review] = [review for review in workspace.reviews if review.kind is kind]
    return review


async def answer_proposal(workspace, choice):
    review = await open_review(workspace, Kind.PROPOSED)
    return await workspace.answers.give(Answer(review.id, choice))


async def test_a_proposal_from_a_caller_that_gives_no_origin_has_none(workspace, file):
    proposing = workspace.admit("claude-code").propose(file, "a = 2\n")
    _, review = await asyncio.gather(proposing, answer_proposal(workspace, Choice.REJECT))
    assert review.made_in == UNKNOWN_ORIGIN


async def test_a_write_of_a_rejected_hunk_has_the_origin_of_its_proposal(workspace, file):
    proposing = workspace.admit("claude-code").propose(file, "a = 2\n", origin=ORIGIN)
    _, proposal = await asyncio.gather(proposing, answer_proposal(workspace, Choice.REJECT))
    file.write_text("a = 2\n")
    workspace.refresh(file)

    applied = await open_review(workspace, Kind.APPLIED)
    assert (proposal.made_in, applied.made_in) == (ORIGIN, ORIGIN)


async def test_a_conflict_has_the_origin_of_its_proposal(workspace, file):
    files = workspace.admit("pillion").files
    options = WriteOptions(origin=ORIGIN, on_question=lambda _: file.write_text("a = 'mine'\n"))
    changing = files.change(file, Text("a = 1\n"), Text("a = 2\n"), options)
    _, proposal = await asyncio.gather(changing, answer_proposal(workspace, Choice.ACCEPT))

    conflict = await open_review(workspace, Kind.CONFLICT)
    assert (proposal.made_in, conflict.made_in) == (ORIGIN, ORIGIN)


async def test_a_text_that_pillion_wrote_keeps_its_origin_for_a_conflict_with_a_buffer(workspace, file):
    options = WriteOptions(asks=False, origin=ORIGIN)
    await workspace.admit("pillion").files.change(file, Text("a = 1\n"), Text("a = 2\n"), options)

    verifier = workspace.proposals.write_verifier
    assert verifier.origin_of(workspace.disk.read(file)) == ORIGIN
    assert verifier.origin_of(Text("another's\n")) == UNKNOWN_ORIGIN


async def test_a_captured_change_keeps_its_origin_across_a_restart(registry, workspace, file):
    view = workspace.admit("pillion")
    view.join_capture("session-1")
    view.begin_captured_turn("session-1", "a prompt", turn="turn-1")
    async with view.capture_call("session-1", "call-1", None, in_background=False):
        file.write_text("a = 22\n")
    registry.close(workspace)

    [review] = registry.open(file.parent).reviews
    assert review.made_in == ORIGIN


async def test_a_call_that_is_known_only_by_its_command_is_left_out(workspace, file):
    capture = workspace.capture
    capture.join("session-1", "gemini-cli", [])
    capture.begin_turn("session-1", "a prompt")
    await capture.begin("session-1", "deploy --token made-up", None)
    file.write_text("a = 22\n")
    await capture.end("session-1", "deploy --token made-up")

    [review] = workspace.reviews
    assert review.made_in == Origin("session-1", review.hunks[0].source.turn)


@pytest.mark.parametrize(
    ("other_session", "expected"), [("session-1", Origin("session-1", "turn-1")), ("session-2", UNKNOWN_ORIGIN)]
)
async def test_of_two_calls_at_once_only_what_they_share_is_stamped(workspace, file, other_session, expected):
    view = workspace.admit("pillion")
    view.join_capture("session-1")
    view.begin_captured_turn("session-1", "a prompt", turn="turn-1")
    async with (
        view.capture_call("session-1", "call-1", None, in_background=False),
        view.capture_call(other_session, "call-2", None, in_background=False),
    ):
        file.write_text("a = 22\n")

    [review] = workspace.reviews
    assert review.made_in == expected


async def test_an_outside_agents_proposal_takes_its_origin_from_its_hooks(workspace, file):
    view = workspace.admit("claude-code")
    view.identify_session("session-1")
    workspace.capture.join("session-1", view.name, [])
    workspace.capture.begin_turn("session-1", "a prompt", turn="turn-1")
    await workspace.capture.begin("session-1", "call-1", file, call_id="call-1")

    _, review = await asyncio.gather(view.propose(file, "a = 2\n"), answer_proposal(workspace, Choice.REJECT))
    assert review.made_in == ORIGIN
