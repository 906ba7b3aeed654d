import random

import pytest
from hypothesis import given
from hypothesis import strategies as st
from rapidfuzz.distance import Indel

from pillion.text.diff import Change, apply, diff, follow, inverse, quick_diff
from pillion.text.merge import merge

lines = st.lists(st.sampled_from(["a", "b", "c", ""]), max_size=25)


def cost(changes):
    return sum(change.end - change.start + len(change.lines) for change in changes)


@given(lines, lines)
def test_a_diff_is_right_minimal_and_reversible(old, new):
    changes = diff(old, new)
    assert apply(old, changes) == new
    assert cost(changes) == Indel.distance(old, new)
    assert apply(new, inverse(old, changes)) == old


def test_repetitive_text_gets_a_minimal_diff():
    chance = random.Random(1)
    old = [f"line {number % 8}" for number in range(100_000)]
    new = old.copy()
    for at in chance.sample(range(len(old)), 50):
        new[at] = "changed"
    assert cost(quick_diff(old, new)) == 100


@pytest.mark.parametrize("size", [3000, 30_000])
def test_a_heavy_reordering_is_too_hard_to_do_quickly_but_still_right(size):
    old = [str(number % 997) for number in range(size)]
    new = random.Random(2).sample(old, size)
    assert quick_diff(old, new) is None
    assert apply(old, diff(old, new)) == new


def test_an_appended_paragraph_goes_before_the_final_newline():
    assert diff(["a", ""], ["a", "", "b", ""]) == [Change(1, 1, ["", "b"])]


def test_a_range_follows_changes_above_and_widens_around_those_inside():
    assert follow(5, 7, [Change(0, 1, ["x", "y", "z"]), Change(9, 10, [])]) == (7, 9)
    assert follow(5, 7, [Change(4, 6, ["x"])]) == (4, 6)


@st.composite
def edited(draw, base, side):
    result = []
    for number, line in enumerate([*base, None]):
        step = draw(st.sampled_from(["keep"] * 5 + ["insert", "replace", "delete"]))
        result += [f"{side}{number}"] * (step in ("insert", "replace"))
        result += [line] * (step in ("keep", "insert") and line is not None)
    return result


@given(st.data(), lines)
def test_a_merge_never_loses_either_side(data, base):
    ours, theirs = data.draw(edited(base, "ours")), data.draw(edited(base, "theirs"))
    merged = merge(base, diff(base, ours), diff(base, theirs))
    result = apply(ours, merged.changes)
    kept_aside = [line for conflict in merged.conflicts for line in conflict.lines]
    assert [line for line in result if "ours" in line] == [line for line in ours if "ours" in line]
    assert sorted(line for line in result + kept_aside if "theirs" in line) == sorted(set(theirs) - set(base))


@given(st.data(), st.integers(0, 20))
def test_a_merge_with_no_conflict_honours_every_deletion(data, size):
    base = [str(number) for number in range(size)]
    ours, theirs = data.draw(edited(base, "ours")), data.draw(edited(base, "theirs"))
    merged = merge(base, diff(base, ours), diff(base, theirs))
    survivors = [line for line in apply(ours, merged.changes) if line in base]
    both_kept = [line for line in base if line in ours and line in theirs]
    assert survivors == both_kept if not merged.conflicts else set(survivors) >= set(both_kept)


@given(lines, lines)
def test_a_change_that_both_sides_made_is_made_once_and_can_be_undone(base, new):
    merged = merge(base, diff(base, new), diff(base, new))
    assert merged.missing == []
    assert apply(new, merged.shared) == base


def test_neighbouring_lines_do_not_conflict():
    base, ours, theirs = ["a", "b"], ["mine", "b"], ["a", "yours"]
    assert apply(ours, merge(base, diff(base, ours), diff(base, theirs)).changes) == ["mine", "yours"]


def test_typing_right_beside_their_change_does_not_conflict_with_it():
    base, theirs, ours = ["a", "b", "c"], ["A", "b", "c"], ["A", "b typed", "c"]
    merged = merge(base, diff(base, ours), diff(base, theirs))
    assert (merged.missing, merged.shared) == ([], [Change(0, 1, ["a"])])
