"""The three-way merge.

Both sides are given as changes to a common base. "Ours" is the text that must not be lost, such as the user's buffer,
and "theirs" is what should be carried over into it. The merge sorts the changes of both sides by position, and groups
those that overlap into clusters. Each cluster is then one of four cases:

- Only we changed it. There is nothing to do.
- Only they changed it. Their change applies cleanly.
- Both did, and our lines already include their change. The change is shared.
- Both did, in different ways. That is a conflict.

The result is a set of changes to our text rather than a merged text, so the caller chooses which to apply.
"""

import bisect
import itertools
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

from pillion.text.diff import Change, Lines, apply, inverse


@dataclass(frozen=True, slots=True)
class Merge:
    """The outcome of a merge: their changes, grouped by what became of them, with line numbers in *our* text."""

    changes: list[Change]  # These apply cleanly.
    conflicts: list[Change]  # These would replace lines of ours with theirs.
    shared: list[Change]  # We have these already. Each is given as the change that would undo it.

    @property
    def missing(self) -> list[Change]:
        """Everything of theirs that our text lacks."""
        return sorted([*self.changes, *self.conflicts], key=lambda change: (change.start, change.end))


@dataclass(slots=True)
class _Cluster:
    """A range of the base, and the overlapping changes that each side made to it."""

    start: int
    end: int
    ours: list[Change]
    theirs: list[Change]

    def overlaps(self, change: Change) -> bool:
        # Neighbouring changes are independent, but two insertions at one point have no right order.
        return change.start < self.end or self.start == change.end

    def text(self, base: Lines, side: list[Change]) -> Lines:
        """Return this range of the base after one side's changes."""
        return apply(base[self.start : self.end], [change.moved(-self.start) for change in side])


def merge(base: Lines, ours: Sequence[Change], theirs: Sequence[Change]) -> Merge:
    """Carry `theirs` over to `apply(base, ours)`. A change that would overwrite our lines is a conflict."""
    result = Merge([], [], [])
    shift = 0  # How far our changes so far have moved the lines of the base.
    for cluster in _clusters(ours, theirs):
        if not cluster.ours:
            result.changes.extend(change.moved(shift) for change in cluster.theirs)
        elif cluster.theirs:
            start = cluster.start + shift
            our_text = cluster.text(base, cluster.ours)
            their_text = cluster.text(base, cluster.theirs)
            if our_text == their_text:
                result.shared.append(Change(start, start + len(our_text), base[cluster.start : cluster.end]))
            elif (offset := _offset_within_ours(cluster)) is not None:
                [undo] = inverse(base, cluster.theirs)
                result.shared.append(undo.moved(start + offset - undo.start))
            else:
                result.conflicts.append(Change(start, start + len(our_text), their_text))
        shift += sum(change.growth for change in cluster.ours)
    return result


def _clusters(ours: Sequence[Change], theirs: Sequence[Change]) -> Iterator[_Cluster]:
    tagged = [(change, True) for change in ours] + [(change, False) for change in theirs]
    cluster = None
    for change, is_ours in sorted(tagged, key=lambda pair: (pair[0].start, pair[0].end)):
        if cluster is None or not cluster.overlaps(change):
            if cluster:
                yield cluster
            cluster = _Cluster(change.start, change.end, [], [])
        cluster.end = max(cluster.end, change.end)
        if is_ours:
            cluster.ours.append(change)
        else:
            cluster.theirs.append(change)
    if cluster:
        yield cluster


def _offset_within_ours(cluster: _Cluster) -> int | None:
    """Return the offset of their lines within ours, if our change begins or ends with theirs. Otherwise return None.

    This happens when the user has their change and has typed right beside it, which a diff shows as one change.
    """
    if len(cluster.ours) != 1 or len(cluster.theirs) != 1:
        return None
    ours, theirs = cluster.ours[0], cluster.theirs[0]
    if theirs.growth < 0 or ours.start > theirs.start or ours.end < theirs.end:
        return None
    count = len(theirs.lines)
    if ours.start == theirs.start and ours.lines[:count] == theirs.lines:
        return 0
    if ours.end == theirs.end and ours.lines[-count:] == theirs.lines:
        return len(ours.lines) - count
    return None


def merge_each(base: Lines, ours: Sequence[Change], theirs: Iterable[Change]) -> Iterator[Merge]:
    """Yield `merge` for each of their changes on its own, using a binary search to find our changes near it."""
    starts = [change.start for change in ours]
    ends = [change.end for change in ours]
    shifts = [0, *itertools.accumulate(change.growth for change in ours)]  # The growth above each of our changes.
    for their_change in theirs:
        first = bisect.bisect_left(ends, their_change.start)
        stop = bisect.bisect_right(starts, their_change.end)
        nearby = merge(base, ours[first:stop], [their_change])
        shift = shifts[first]
        yield Merge(
            changes=[change.moved(shift) for change in nearby.changes],
            conflicts=[change.moved(shift) for change in nearby.conflicts],
            shared=[change.moved(shift) for change in nearby.shared],
        )
