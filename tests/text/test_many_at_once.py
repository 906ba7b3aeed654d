from hypothesis import given, settings
from hypothesis import strategies as st

from pillion.text.diff import diff, follow, follow_all
from pillion.text.merge import merge, merge_each

texts = st.lists(st.sampled_from(["a", "b", "c", ""]), max_size=14)


@settings(max_examples=150)
@given(texts, texts, texts)
def test_the_quick_ways_agree_with_the_plain_ones(base, mine, yours):
    ours, theirs = diff(base, mine), diff(base, yours)
    assert list(follow_all(theirs, ours)) == [follow(one.start, one.end, ours) for one in theirs]
    assert list(merge_each(base, ours, theirs)) == [merge(base, ours, [one]) for one in theirs]
