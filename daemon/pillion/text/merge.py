"""The one three-way merge."""

import bisect
import itertools
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

from pillion.text.diff import Change, Lines, apply, inverse


@dataclass(frozen=True, slots=True)
class Merge:
    """Their changes, sorted by what became of them, and placed in *our* text."""

    changes: list[Change]  # These apply cleanly.
    conflicts: list[Change]  # These would replace lines of ours with theirs.
    shared: list[Change]  # We have these already. Each is given as the change that would undo it.

    @property
    def missing(self) -> list[Change]:
        """Everything of theirs that our text lacks."""
        return sorted([*self.changes, *self.conflicts], key=lambda change: (change.start, change.end))


@dataclass(slots=True)
class _Cluster:
    start: int
    end: int
    ours: list[Change]
    theirs: list[Change]

    def overlaps(self, change: Change) -> bool:
        # Neighbouring changes are independent, but two insertions at one point have no right order.
        return change.start < self.end or self.start == change.end

    def text(self, base: Lines, side: list[Change]) -> Lines:
        return apply(base[self.start : self.end], [change.moved(-self.start) for change in side])


def merge(base: Lines, ours: Sequence[Change], theirs: Sequence[Change]) -> Merge:
    """Carry `theirs` over to `apply(base, ours)`. Our lines are never overwritten: that is a conflict."""
    result = Merge([], [], [])
    shift = 0
    for cluster in _clusters(ours, theirs):
        if not cluster.ours:
            result.changes.extend(change.moved(shift) for change in cluster.theirs)
        elif cluster.theirs:
            start = cluster.start + shift
            our_text, their_text = cluster.text(base, cluster.ours), cluster.text(base, cluster.theirs)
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
    sided = [(change, True) for change in ours] + [(change, False) for change in theirs]
    cluster = None
    for change, is_ours in sorted(sided, key=lambda pair: (pair[0].start, pair[0].end)):
        if cluster is None or not cluster.overlaps(change):
            if cluster:
                yield cluster
            cluster = _Cluster(change.start, change.end, [], [])
        cluster.end = max(cluster.end, change.end)
        (cluster.ours if is_ours else cluster.theirs).append(change)
    if cluster:
        yield cluster


def _offset_within_ours(cluster: _Cluster) -> int | None:
    """Where their lines are, if our change is theirs plus typing beside it. A diff shows that as one change."""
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
    """`merge` for each of their changes alone, without going through all of ours for each."""
    starts, ends = [change.start for change in ours], [change.end for change in ours]
    shifts = [0, *itertools.accumulate(change.growth for change in ours)]
    for one in theirs:
        above = bisect.bisect_left(ends, one.start)
        near = merge(base, ours[above : bisect.bisect_right(starts, one.end)], [one])
        parts = near.changes, near.conflicts, near.shared
        yield Merge(*([change.moved(shifts[above]) for change in part] for part in parts))
