"""The line diff, and arithmetic on the changes that it finds.

`diff` looks for the runs of lines that both sides share, and reports what lies between them. It tries up to three
searches, each only if the one before has used up its budget:

1. Myers's algorithm on the whole texts. Its cost grows with the square of the number of changed lines, so it is fast
   for an ordinary edit to a file of any size.
2. The same, after removing the lines that only one side has. Those can never match, and are most of a rewrite.
3. A bit-parallel search in `rapidfuzz`, for texts that share many lines in a different order.

`quick_diff` runs only the first two, on a small budget. Budgets count steps rather than time, so the same input always
gives the same result.
"""

import bisect
import itertools
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

Lines = list[str]
_Match = tuple[int, int, int]  # A run of equal lines: its start in `old`, its start in `new`, and its length.
# For each diagonal of Myers's search: the diagonal that led to it, and the start and end in `old` of its run.
_Frontier = dict[int, tuple[int, int, int]]

# Budgets for Myers's search, in diagonals visited.
_QUICK_EFFORT = 40_000  # About 20 ms.
_FULL_EFFORT = 2_000_000
# Text that repeats itself matches along many diagonals at once. After this many passes over the text, following a run
# is charged by its length.
_FREE_WALKS = 24
_EXACT_CELLS = 400_000_000  # The exact fallback keeps one bit for each pair of lines.


@dataclass(frozen=True, slots=True)
class Change:
    """A replacement of the lines from `start` up to, but not including, `end` with `lines`. Lines count from 0."""

    start: int
    end: int
    lines: Lines

    @property
    def growth(self) -> int:
        """The number of lines that the change adds to the text. It is negative if the text gets shorter."""
        return len(self.lines) - (self.end - self.start)

    def moved(self, by: int) -> "Change":
        return Change(self.start + by, self.end + by, self.lines)


def apply(lines: Lines, changes: Iterable[Change]) -> Lines:
    """Return `lines` after `changes`, which must be in order and must not overlap."""
    result: Lines = []
    done = 0
    for change in changes:
        result += lines[done : change.start]
        result += change.lines
        done = change.end
    result += lines[done:]
    return result


def inverse(lines: Lines, changes: Iterable[Change]) -> list[Change]:
    """Return the changes that lead from `apply(lines, changes)` back to `lines`."""
    result = []
    shift = 0
    for change in changes:
        start = change.start + shift
        result.append(Change(start, start + len(change.lines), lines[change.start : change.end]))
        shift += change.growth
    return result


def follow(start: int, end: int, changes: Iterable[Change]) -> tuple[int, int]:
    """Return where a range of lines is after `changes`. The range widens to take in any change that overlaps it."""
    growth_above = growth_inside = 0
    low, high = start, end
    for change in changes:
        if change.end <= start:
            growth_above += change.growth
        elif change.start < end:
            low, high = min(low, change.start), max(high, change.end)
            growth_inside += change.growth
    return low + growth_above, high + growth_above + growth_inside


def follow_all(ranges: Iterable[Change], changes: Sequence[Change]) -> Iterator[tuple[int, int]]:
    """Yield `follow` for each of many ranges, using a binary search to find the changes that overlap each."""
    starts = [change.start for change in changes]
    ends = [change.end for change in changes]
    shifts = [0, *itertools.accumulate(change.growth for change in changes)]  # The growth above each change.
    for line_range in ranges:
        first = bisect.bisect_right(ends, line_range.start)
        stop = bisect.bisect_left(starts, line_range.end)
        start, end = follow(line_range.start, line_range.end, changes[first:stop])
        yield start + shifts[first], end + shifts[first]


def quick_diff(old: Lines, new: Lines) -> list[Change] | None:
    """Return the changes from `old` to `new`, or None if finding them would take more than a few milliseconds."""
    matches = _myers(old, new, _QUICK_EFFORT)
    if matches is None and len(old) + len(new) < _QUICK_EFFORT:
        matches = _match_shared_lines(old, new, thorough=False)
    return None if matches is None else _changes_between(old, new, matches)


def diff(old: Lines, new: Lines) -> list[Change]:
    """Return the changes from `old` to `new`. They are minimal, unless both are huge and heavily reordered."""
    matches = _myers(old, new, _QUICK_EFFORT)
    if matches is None:
        matches = _match_shared_lines(old, new, thorough=True)
    assert matches is not None
    return _changes_between(old, new, matches)


def _changes_between(old: Lines, new: Lines, matches: Iterable[_Match]) -> list[Change]:
    """Turn the gaps between matching runs into changes."""
    changes = []
    old_done = new_done = 0
    for old_start, new_start, length in matches:
        if not length:
            continue
        if old_start > old_done or new_start > new_done:
            changes.append(Change(old_done, old_start, new[new_done:new_start]))
        old_done, new_done = old_start + length, new_start + length
    if old_done < len(old) or new_done < len(new):
        last = Change(old_done, len(old), new[new_done:])
        changes.append(_before_final_newline(old, last, changes))
    return changes


def _before_final_newline(old: Lines, last: Change, earlier: Sequence[Change]) -> Change:
    """Slide an insertion or deletion at the end of the text up by a line, so that the final newline stays unchanged.

    A final newline is an empty last line, so the search may have matched it with a blank line on the other side.
    """
    previous_end = earlier[-1].end if earlier else 0
    follows_blank_line = last.start > previous_end and not old[last.start - 1]
    if not follows_blank_line:
        return last
    removed, added = old[last.start : last.end], last.lines
    if added and not removed and not added[-1]:
        return Change(last.start - 1, last.end - 1, ["", *added[:-1]])
    if removed and not added and not removed[-1]:
        return Change(last.start - 1, last.end - 1, [])
    return last


def _run_length(old: Lines, i: int, new: Lines, j: int) -> int:
    """Count the equal lines from `old[i]` and `new[j]` on.

    Comparing slices keeps long runs at C speed. The slice doubles while it matches, and shrinks when it does not.
    """
    limit = min(len(old) - i, len(new) - j)
    length = 0
    step = 1
    while length < limit:
        step = min(step, limit - length)
        if old[i + length : i + length + step] == new[j + length : j + length + step]:
            length += step
            step = min(step * 2, 1024)
        elif step == 1:
            break
        else:
            step = (step + 3) // 4
    return length


def _myers(old: Lines, new: Lines, effort: int) -> list[_Match] | None:
    """Find a shortest edit script by Myers's O(ND) algorithm. Returns None once `effort` is used up.

    Picture a grid with `old` along x and `new` along y. A step in x deletes a line, a step in y inserts one, and a
    diagonal step over equal lines is free. Diagonal k holds the points where x - y = k. Each round allows one more
    edit, and records the furthest x that can be reached on each diagonal. The first path to reach the far corner has
    the fewest edits.
    """
    n, m = len(old), len(new)
    if not n or not m:
        return []
    free_lines = _FREE_WALKS * n
    rounds: list[_Frontier] = []
    reached: _Frontier = {1: (1, 0, 0)}  # A made-up predecessor, from which the first round steps to (0, 0).
    for edits in range(n + m + 1):
        previous = reached
        reached = {}
        rounds.append(reached)
        for k in range(-edits, edits + 1, 2):
            # Continue from whichever neighbouring diagonal got further. Index 2 is the end of its run.
            if k == -edits or (k != edits and previous[k - 1][2] < previous[k + 1][2]):
                came_from = k + 1  # An insertion.
                start = previous[k + 1][2]
            else:
                came_from = k - 1  # A deletion.
                start = previous[k - 1][2] + 1
            end = start
            if start < n and start - k < m and old[start] == new[start - k]:
                end += _run_length(old, start, new, start - k)
                free_lines -= end - start
                effort -= 2 if free_lines > 0 else 2 + (end - start) // 32
            reached[k] = (came_from, start, end)
            if end >= n and end - k >= m:
                return _retrace(rounds, k)
        effort -= edits + 1
        if effort < 0:
            break
    return None


def _retrace(rounds: list[_Frontier], k: int) -> list[_Match]:
    """Walk back from diagonal `k` of the last round, and return the runs on that path in order."""
    matches = []
    for reached in reversed(rounds):
        came_from, start, end = reached[k]
        matches.append((start, start - k, end - start))
        k = came_from
    return matches[::-1]


def _match_shared_lines(old: Lines, new: Lines, *, thorough: bool) -> list[_Match] | None:
    """Search among only the lines that both sides have. A `thorough` search never gives up."""
    shared = set(old).intersection(new)
    old_indexes = [i for i, line in enumerate(old) if line in shared]
    new_indexes = [j for j, line in enumerate(new) if line in shared]
    old_shared = [old[i] for i in old_indexes]
    new_shared = [new[j] for j in new_indexes]
    matches = _myers(old_shared, new_shared, _FULL_EFFORT if thorough else _QUICK_EFFORT)
    if matches is None:
        if not thorough:
            return None
        matches = _bit_parallel(old_shared, new_shared)
    # A run may span lines that were left out, so it is mapped back one line at a time.
    return [(old_indexes[i + step], new_indexes[j + step], 1) for i, j, length in matches for step in range(length)]


def _bit_parallel(old: Lines, new: Lines) -> list[_Match]:
    """Match lines with `rapidfuzz`. The result is minimal, unless that would take too much memory."""
    from rapidfuzz.distance import Indel, Levenshtein

    line_ids: dict[str, int] = {}
    old_ids = [line_ids.setdefault(line, len(line_ids)) for line in old]
    new_ids = [line_ids.setdefault(line, len(line_ids)) for line in new]
    if len(old) * len(new) <= _EXACT_CELLS:
        script = Indel.opcodes(old_ids, new_ids)
    else:
        script = Levenshtein.opcodes(old_ids, new_ids, score_hint=2048)
    return [(op.src_start, op.dest_start, op.src_end - op.src_start) for op in script if op.tag == "equal"]
