"""A model's proposals. Each outlives the call that made it, since a user takes longer than a client waits."""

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
    """A model may mix up numbers and strings. One that misspells a name must hear of it."""

    model_config = ConfigDict(strict=False, extra="forbid", coerce_numbers_to_str=True)


class _Waiting(Arguments):
    wait_seconds: float = Field(_DEFAULT_WAIT, ge=0, le=_MAX_WAIT, description="Keep it below your tool timeout")


class Propose(_Waiting):
    path: str = Field(description="Absolute, or relative to where you started")
    old_text: str | None = Field(None, description="The exact text to replace. It must stand in the file just once")
    new_text: str | None = Field(None, description="What replaces old_text")
    content: str | None = Field(None, description="Instead of those two: the whole new text of the file")


class Await(_Waiting):
    review: str | None = Field(None, description="Its id. Leave it out for your oldest")


@dataclass(eq=False, slots=True)
class _Proposal:
    path: Path
    wish: int  # A hash of the arguments, by which a client's retry is known.
    id: str = ""
    is_posed: asyncio.Event = field(default_factory=asyncio.Event)
    is_over: asyncio.Event = field(default_factory=asyncio.Event)
    outcome: str | PillionError = field(default_factory=lambda: PillionError("it failed inside Pillion."))
    was_heard: bool = False


class Edits:
    def __init__(self, view: AgentView) -> None:
        self._view = view
        self._known: dict[Path, Text] = {}  # What the model has read. Its change is the difference from that.
        self._proposals: list[_Proposal] = []
        self._tasks = Tasks()

    def close(self) -> None:
        self._tasks.cancel()

    def unheard(self) -> list[str]:
        return [one.id for one in self._proposals if one.id and not one.was_heard]

    async def read(self, named: Path) -> ReadResult:
        if not (reading := await self._view.files.read(self._view.inside(named, "text"))):
            raise PillionError(f"{named} does not exist.")
        self._remember(reading.path, reading.text)
        return reading

    async def propose(self, params: Propose) -> list[str]:
        path = self._view.inside(Path(params.path), "diff")
        wish = hash((path, params.old_text, params.new_text, params.content))
        if not (proposal := next((one for one in self._proposals if one.wish == wish and not one.was_heard), None)):
            check_room_for_diff(sum(not one.is_over.is_set() for one in self._proposals))
            proposal = _Proposal(path, wish)
            over = [one for one in self._proposals if one.is_over.is_set()][:-MAX_OPEN_DIFFS]
            self._proposals = [one for one in self._proposals if one not in over] + [proposal]
            self._tasks.start(self._see_through(proposal, params))
        await proposal.is_posed.wait()
        return await self._verdict(proposal, params.wait_seconds)

    async def wait(self, params: Await) -> list[str]:
        wanted = self.unheard()[:1] if params.review is None else [params.review]
        if not (proposal := next((one for one in self._proposals if one.id and one.id in wanted), None)):
            what = f"review {wanted[0][:20]}" if wanted else "review that waits"
            raise PillionError(f"you have no {what}. If Pillion restarted, it was withdrawn: read the file again.")
        return await self._verdict(proposal, params.wait_seconds)

    async def _verdict(self, proposal: _Proposal, patience: float) -> list[str]:
        if not await wait_for_event(proposal.is_over, patience):
            return [
                f"Review {proposal.id} is still open, and nothing is written yet. "
                f'Call await_review with review "{proposal.id}" for the verdict.'
            ]
        proposal.was_heard = True
        self._view.inside(proposal.path, "verdicts")  # A rule may have been added while the user was deciding.
        if isinstance(proposal.outcome, PillionError):
            raise PillionError(str(proposal.outcome))
        self._view.record("verdicts", str(proposal.path), f"review {proposal.id}" * bool(proposal.id))
        return [proposal.outcome]

    async def _see_through(self, proposal: _Proposal, params: Propose) -> None:
        def posed(review: Review) -> None:
            proposal.id = review.id
            proposal.is_posed.set()

        try:
            path, files = proposal.path, self._view.files
            self._view.check_editable(path)
            shown = await files.read(path)
            read, new = self._change(path, shown, params)
            self._view.begin_turn()
            changed = await files.propose(path, read, new, posed, lambda: self._view.check_editable(path))
            if changed.review and (known := self._known.get(changed.review.path)):
                self._remember(changed.review.path, await with_accepted(known, changed.review) or known)
            is_behind = params.content is not None and read and shown and body(read.lines) != body(shown.text.lines)
            proposal.outcome = _report(changed, is_behind=bool(is_behind))
        except PillionError as error:
            proposal.outcome = error
        finally:
            proposal.is_posed.set()
            proposal.is_over.set()

    def _change(self, path: Path, shown: ReadResult | None, params: Propose) -> tuple[Text | None, Text]:
        """The text that the change was made from, and the new one."""
        given = (params.old_text is not None, params.new_text is not None, params.content is not None)
        if given not in ((True, True, False), (False, False, True)):
            raise PillionError("give either old_text and new_text, or content.")
        on_disk = self._view.files.on_disk(path)
        if params.content is not None:
            # A model that has not read the buffer has read the disk, and must not undo typing that it never saw.
            return self._known.get(shown.path, on_disk) if shown else None, _text(params.content)
        if shown is None:
            raise PillionError(f"{path} does not exist. To create it, give content.")
        old, new = ((text or "").replace("\r\n", "\n") for text in (params.old_text, params.new_text))
        for read in filter(None, (shown.text, on_disk)):
            text = well_formed("\n".join(read.lines))
            if (at := text.find(old)) >= 0:
                if text.find(old, at + 1) >= 0:
                    raise PillionError(f"old_text stands more than once in {path}. Add the lines around the one.")
                return read, _text(text.replace(old, new))
        raise PillionError(f"old_text is not in {path}. read_buffer gives its current text.")

    def _remember(self, path: Path, text: Text) -> None:
        self._known.pop(path, None)
        self._known[path] = text
        for oldest in list(self._known)[:-_MAX_REMEMBERED]:
            del self._known[oldest]


def _text(content: str) -> Text:
    return Text.decode(well_formed(content).encode(), "the new text")


def _report(changed: EditResult, *, is_behind: bool) -> str:
    behind = " The file has changes that you had not read, and those were kept: call read_buffer." * is_behind
    if not (review := changed.review):
        return f"Nothing changed{'.' if behind else ': the file has that text already.'}{behind}"
    accepted = len(review.in_state(State.ACCEPTED))
    if not accepted:
        effect = "The file is unchanged."
    elif changed.has_conflict:
        effect = "Some of those lines had changed meanwhile, so the user has a conflict to settle. Read the file again."
    elif changed.is_in_buffer:
        effect = "That is in their unsaved buffer, and reaches the disk when they save."
    else:
        effect = "That is written to the file."
    head = f"Review {review.id}: the user accepted {accepted} of {count(len(review.hunks), 'hunk')}. {effect}{behind}"
    told = describe_verdicts([(review, hunk) for hunk in review.hunks if not hunk.is_plain_yes])
    return f"{head} Do not redo what they refused.\n{told}" if told else head
