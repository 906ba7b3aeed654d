"""A model's proposed edits. Each outlives the call that made it, since a user takes longer than a client waits.

A proposal goes through these stages:

1. Made. A task works out the new text and asks for a review.
2. Opened. The review exists and has an id, so a call that runs out of time can tell the model what to wait for.
3. Finished. The user has answered or the proposal has failed, and its outcome is stored.
4. Reported. A call has returned that outcome. Until then, a call with the same arguments is taken as the client's
   retry, and joins this proposal rather than making another.
"""

import asyncio
from dataclasses import dataclass, field
from pathlib import Path

from pydantic import ConfigDict, Field

from pillion.errors import PillionError
from pillion.rpc import Params
from pillion.tasks import Tasks, wait_for_event
from pillion.text.content import Text, body, well_formed
from pillion.text.display import count
from pillion.workspace.editing import EditResult, ReadResult, with_accepted
from pillion.workspace.review.feedback import describe_verdicts
from pillion.workspace.review.model import Review, State
from pillion.workspace.view import AgentView
from pillion_bridge.mcp.toolset import MAX_OPEN_DIFFS, check_room_for_diff

_DEFAULT_WAIT = 45  # Clients give up on a call after 60 s.
_MAX_WAIT = 3600
_MAX_REMEMBERED = 16


class Arguments(Params):
    """The base of a tool's arguments. Numbers and strings are converted, but a misspelled name is an error."""

    model_config = ConfigDict(strict=False, extra="forbid", coerce_numbers_to_str=True)


class _Waiting(Arguments):
    wait_seconds: float = Field(_DEFAULT_WAIT, ge=0, le=_MAX_WAIT, description="Keep it below your tool timeout")


# The arguments of `propose_edit`. A docstring would become part of the tool's schema.
class Propose(_Waiting):
    path: str = Field(description="Absolute, or relative to where you started")
    old_text: str | None = Field(None, description="The exact text to replace. It must stand in the file just once")
    new_text: str | None = Field(None, description="What replaces old_text")
    content: str | None = Field(None, description="Instead of those two: the whole new text of the file")


# The arguments of `await_review`.
class Await(_Waiting):
    review: str | None = Field(None, description="Its id. Leave it out for your oldest")


@dataclass(eq=False, slots=True)
class _Proposal:
    path: Path
    arguments_hash: int
    id: str = ""  # The review's, once there is one.
    opened: asyncio.Event = field(default_factory=asyncio.Event)
    finished: asyncio.Event = field(default_factory=asyncio.Event)
    outcome: str | PillionError = field(default_factory=lambda: PillionError("it failed inside Pillion."))
    was_reported: bool = False


class Edits:
    """One model's proposals, and the texts that it has read, against which its whole-file changes are compared."""

    def __init__(self, view: AgentView) -> None:
        self._view = view
        self._last_read: dict[Path, Text] = {}  # The most recently used path comes last.
        self._proposals: list[_Proposal] = []
        self._tasks = Tasks()

    def close(self) -> None:
        self._tasks.cancel()

    def unreported(self) -> list[str]:
        """The ids of the reviews whose outcome the model has not been given, the oldest first."""
        return [proposal.id for proposal in self._proposals if proposal.id and not proposal.was_reported]

    async def read(self, named: Path) -> ReadResult:
        if not (reading := await self._view.files.read(self._view.inside(named, "text"))):
            raise PillionError(f"{named} does not exist.")
        self._remember(reading.path, reading.text)
        return reading

    async def propose(self, params: Propose) -> list[str]:
        path = self._view.inside(Path(params.path), "diff")
        arguments_hash = hash((path, params.old_text, params.new_text, params.content))
        proposal = self._find_retried(arguments_hash)
        if proposal is None:
            proposal = _Proposal(path, arguments_hash)
            self._add(proposal)
            self._tasks.start(self._run_proposal(proposal, params))
        await proposal.opened.wait()
        return await self._wait_for_outcome(proposal, params.wait_seconds)

    async def wait(self, params: Await) -> list[str]:
        review_id = params.review
        if review_id is None and (unreported := self.unreported()):
            review_id = unreported[0]
        for proposal in self._proposals:
            if proposal.id and proposal.id == review_id:
                return await self._wait_for_outcome(proposal, params.wait_seconds)
        what = "review that waits" if review_id is None else f"review {review_id[:20]}"
        raise PillionError(f"you have no {what}. If Pillion restarted, it was withdrawn: read the file again.")

    def _find_retried(self, arguments_hash: int) -> _Proposal | None:
        for proposal in self._proposals:
            if proposal.arguments_hash == arguments_hash and not proposal.was_reported:
                return proposal
        return None

    def _add(self, proposal: _Proposal) -> None:
        """Add a proposal if there is room for another open one, and forget the oldest of those that have finished."""
        finished = [earlier for earlier in self._proposals if earlier.finished.is_set()]
        check_room_for_diff(len(self._proposals) - len(finished))
        for oldest in finished[:-MAX_OPEN_DIFFS]:
            self._proposals.remove(oldest)
        self._proposals.append(proposal)

    async def _wait_for_outcome(self, proposal: _Proposal, timeout: float) -> list[str]:
        if not await wait_for_event(proposal.finished, timeout):
            return [
                f"Review {proposal.id} is still open, and nothing is written yet. "
                f'Call await_review with review "{proposal.id}" for the verdict.'
            ]
        proposal.was_reported = True
        self._view.inside(proposal.path, "verdicts")  # A rule may have been added while the user was deciding.
        if isinstance(proposal.outcome, PillionError):
            raise PillionError(str(proposal.outcome))
        self._view.record("verdicts", str(proposal.path), f"review {proposal.id}" if proposal.id else "")
        return [proposal.outcome]

    async def _run_proposal(self, proposal: _Proposal, params: Propose) -> None:
        def on_opened(review: Review) -> None:
            proposal.id = review.id
            proposal.opened.set()

        path = proposal.path
        try:
            self._view.check_editable(path)
            current = await self._view.files.read(path)
            base, new = self._base_and_new_text(path, current, params)
            self._view.begin_turn()
            result = await self._view.files.propose(path, base, new, on_opened, lambda: self._view.check_editable(path))
            if result.review and (last_read := self._last_read.get(result.review.path)):
                # The model is told what was accepted, so that counts as read.
                updated = await with_accepted(last_read, result.review)
                self._remember(result.review.path, updated or last_read)
            is_behind = False
            if params.content is not None and base and current:
                is_behind = body(base.lines) != body(current.text.lines)
            proposal.outcome = _report(result, is_behind=is_behind)
        except PillionError as error:
            proposal.outcome = error
        finally:
            proposal.opened.set()
            proposal.finished.set()

    def _base_and_new_text(self, path: Path, current: ReadResult | None, params: Propose) -> tuple[Text | None, Text]:
        """The text that the model made its change from, which is None for a new file, and the changed text."""
        given = (params.old_text is not None, params.new_text is not None, params.content is not None)
        if given not in ((True, True, False), (False, False, True)):
            raise PillionError("give either old_text and new_text, or content.")
        on_disk = self._view.files.on_disk(path)
        if params.content is not None:
            # A model that has not read the buffer has read the disk, and must not undo typing that it never saw.
            base = self._last_read.get(current.path, on_disk) if current else None
            return base, _text(params.content)
        if current is None:
            raise PillionError(f"{path} does not exist. To create it, give content.")
        old = (params.old_text or "").replace("\r\n", "\n")
        new = (params.new_text or "").replace("\r\n", "\n")
        for base in (current.text, on_disk):
            if not base:
                continue
            text = well_formed("\n".join(base.lines))
            start = text.find(old)
            if start < 0:
                continue
            if text.find(old, start + 1) >= 0:
                raise PillionError(f"old_text stands more than once in {path}. Add the lines around the one.")
            return base, _text(text.replace(old, new))
        raise PillionError(f"old_text is not in {path}. read_buffer gives its current text.")

    def _remember(self, path: Path, text: Text) -> None:
        self._last_read.pop(path, None)
        self._last_read[path] = text
        for oldest in list(self._last_read)[:-_MAX_REMEMBERED]:
            del self._last_read[oldest]


def _text(content: str) -> Text:
    return Text.decode(well_formed(content).encode(), "the new text")


def _report(result: EditResult, *, is_behind: bool) -> str:
    """Describe an outcome to the model. `is_behind` means that the file had changed since the model read it."""
    note = " The file has changes that you had not read, and those were kept: call read_buffer." if is_behind else ""
    review = result.review
    if not review:
        return f"Nothing changed.{note}" if is_behind else "Nothing changed: the file has that text already."
    accepted = len(review.in_state(State.ACCEPTED))
    if not accepted:
        effect = "The file is unchanged."
    elif result.has_conflict:
        effect = "Some of those lines had changed meanwhile, so the user has a conflict to settle. Read the file again."
    elif result.is_in_buffer:
        effect = "That is in their unsaved buffer, and reaches the disk when they save."
    else:
        effect = "That is written to the file."
    head = f"Review {review.id}: the user accepted {accepted} of {count(len(review.hunks), 'hunk')}. {effect}{note}"
    feedback = describe_verdicts([(review, hunk) for hunk in review.hunks if not hunk.is_plain_yes])
    return f"{head} Do not redo what they refused.\n{feedback}" if feedback else head
