"""The one line diff."""

import bisect
import itertools
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

Lines = list[str]
_Match = tuple[int, int, int]  # Where a run starts in each side, and its length.

_QUICK_EFFORT = 40_000  # About 20 ms.
_FULL_EFFORT = 2_000_000
_FREE_WALKS = 24  # Text that repeats itself matches along many diagonals at once.
_EXACT_CELLS = 400_000_000  # The exact fallback keeps one bit for each pair of lines.


@dataclass(frozen=True, slots=True)
class Change:
    """Replace the lines from `start` up to `end` with `lines`."""

    start: int
    end: int
    lines: Lines

    @property
    def growth(self) -> int:
        return len(self.lines) - (self.end - self.start)

    def moved(self, by: int) -> "Change":
        return Change(self.start + by, self.end + by, self.lines)


def apply(lines: Lines, changes: Iterable[Change]) -> Lines:
    """`lines` after `changes`, which are in order and do not overlap."""
    result: Lines = []
    done = 0
    for change in changes:
        result += lines[done : change.start]
        result += change.lines
        done = change.end
    result += lines[done:]
    return result


def inverse(lines: Lines, changes: Iterable[Change]) -> list[Change]:
    """The changes that lead from `apply(lines, changes)` back to `lines`."""
    result, shift = [], 0
    for change in changes:
        start = change.start + shift
        result.append(Change(start, start + len(change.lines), lines[change.start : change.end]))
        shift += change.growth
    return result


def follow(start: int, end: int, changes: Iterable[Change]) -> tuple[int, int]:
    """Where a range of lines is after `changes`. It widens to take in any change that cuts into it."""
    above = inside = 0
    low, high = start, end
    for change in changes:
        if change.end <= start:
            above += change.growth
        elif change.start < end:
            low, high = min(low, change.start), max(high, change.end)
            inside += change.growth
    return low + above, high + above + inside


def follow_all(ranges: Iterable[Change], changes: Sequence[Change]) -> Iterator[tuple[int, int]]:
    """`follow` for many ranges, without going through every change for each."""
    starts, ends = [change.start for change in changes], [change.end for change in changes]
    shifts = [0, *itertools.accumulate(change.growth for change in changes)]
    for one in ranges:
        above = bisect.bisect_right(ends, one.start)
        start, end = follow(one.start, one.end, changes[above : bisect.bisect_left(starts, one.end)])
        yield start + shifts[above], end + shifts[above]


def quick_diff(old: Lines, new: Lines) -> list[Change] | None:
    """The diff, if it can be had in a few milliseconds."""
    matches = _myers(old, new, _QUICK_EFFORT)
    if matches is None and len(old) + len(new) < _QUICK_EFFORT:
        matches = _match_shared_lines(old, new, thorough=False)
    return None if matches is None else _changes(old, new, matches)


def diff(old: Lines, new: Lines) -> list[Change]:
    """The changes from `old` to `new`: the fewest lines, unless both are huge and heavily reordered."""
    matches = _myers(old, new, _QUICK_EFFORT)
    if matches is None:
        matches = _match_shared_lines(old, new, thorough=True)
    assert matches is not None
    return _changes(old, new, matches)


def _changes(old: Lines, new: Lines, matches: Iterable[_Match]) -> list[Change]:
    changes = []
    i = j = 0
    for at_old, at_new, length in matches:
        if not length:
            continue
        if at_old > i or at_new > j:
            changes.append(Change(i, at_old, new[j:at_new]))
        i, j = at_old + length, at_new + length
    if i < len(old) or j < len(new):
        changes.append(_before_final_newline(old, Change(i, len(old), new[j:]), changes))
    return changes


def _before_final_newline(old: Lines, last: Change, earlier: Sequence[Change]) -> Change:
    """Slide a last change up by a line where it would otherwise pair a blank line with the final newline."""
    has_room = last.start > (earlier[-1].end if earlier else 0)
    removed = old[last.start : last.end]
    if not has_room or old[last.start - 1] or bool(removed) == bool(last.lines) or (removed or last.lines)[-1]:
        return last
    return Change(last.start - 1, last.end - 1, ["", *last.lines[:-1]] if last.lines else [])


def _run(old: Lines, i: int, new: Lines, j: int) -> int:
    """How many lines agree from `i` and `j` on. Comparing slices keeps long runs at C speed."""
    limit = min(len(old) - i, len(new) - j)
    length, step = 0, 1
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
    """Myers's O(ND) search for a shortest edit script, or None once it has used up `effort`."""
    n, m = len(old), len(new)
    if not n or not m:
        return []
    walks_left = _FREE_WALKS * n
    # For each number of edits: diagonal -> (the diagonal before it, where its run starts and ends in `old`).
    rounds: list[dict[int, tuple[int, int, int]]] = []
    reached = {1: (1, 0, 0)}
    for edits in range(n + m + 1):
        previous, reached = reached, {}
        rounds.append(reached)
        for k in range(-edits, edits + 1, 2):
            if k == -edits or (k != edits and previous[k - 1][2] < previous[k + 1][2]):
                came_from, start = k + 1, previous[k + 1][2]
            else:
                came_from, start = k - 1, previous[k - 1][2] + 1
            end = start
            if start < n and start - k < m and old[start] == new[start - k]:
                end += _run(old, start, new, start - k)
                walks_left -= end - start
                effort -= 2 if walks_left > 0 else 2 + (end - start) // 32
            reached[k] = (came_from, start, end)
            if end >= n and end - k >= m:
                return _retrace(rounds, k)
        effort -= edits + 1
        if effort < 0:
            break
    return None


def _retrace(rounds: list[dict[int, tuple[int, int, int]]], k: int) -> list[_Match]:
    matches = []
    for reached in reversed(rounds):
        came_from, start, end = reached[k]
        matches.append((start, start - k, end - start))
        k = came_from
    return matches[::-1]


def _match_shared_lines(old: Lines, new: Lines, *, thorough: bool) -> list[_Match] | None:
    """Search again without the lines that only one side has, which leaves little of a rewrite."""
    shared = set(old).intersection(new)
    kept_old = [i for i, line in enumerate(old) if line in shared]
    kept_new = [j for j, line in enumerate(new) if line in shared]
    a, b = [old[i] for i in kept_old], [new[j] for j in kept_new]
    matches = _myers(a, b, _FULL_EFFORT if thorough else _QUICK_EFFORT)
    if matches is None:
        if not thorough:
            return None
        matches = _bit_parallel(a, b)
    return [(kept_old[i + step], kept_new[j + step], 1) for i, j, length in matches for step in range(length)]


def _bit_parallel(old: Lines, new: Lines) -> list[_Match]:
    from rapidfuzz.distance import Indel, Levenshtein

    numbers: dict[str, int] = {}
    a, b = ([numbers.setdefault(line, len(numbers)) for line in side] for side in (old, new))
    exact = len(a) * len(b) <= _EXACT_CELLS
    script = Indel.opcodes(a, b) if exact else Levenshtein.opcodes(a, b, score_hint=2048)
    return [(op.src_start, op.dest_start, op.src_end - op.src_start) for op in script if op.tag == "equal"]
