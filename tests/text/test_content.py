import pytest
from hypothesis import given
from hypothesis import strategies as st

from pillion.errors import PillionError
from pillion.text.content import Text
from pillion.text.diff import Change, diff
from pillion.text.display import changed_words, printable

odd = st.sampled_from([b"", "é😀".encode(), b"\x0c", "\u2028".encode(), b"\xe9\xff", b"\r mid", b"\t"])
ending = st.sampled_from([b"\n", b"\r\n"])


@given(st.data(), st.lists(st.tuples(odd, ending), min_size=2, max_size=12), st.booleans(), st.booleans())
def test_any_subset_of_hunks_changes_only_its_own_bytes(data, parts, has_bom, has_final_newline):
    raw = [b"line %d %s%s" % (number, text, end) for number, (text, end) in enumerate(parts)]
    raw.append(b"last" + parts[-1][1] * has_final_newline)
    bom = b"\xef\xbb\xbf" * has_bom
    text = Text.decode(bom + b"".join(raw), "file")
    wished = []
    for line in text.lines[: len(parts)]:
        wished += data.draw(st.sampled_from([[line], [line], [], ["new"], ["new", line]]))
    hunks = diff(text.lines, wished + text.lines[len(parts) :])
    chosen = [hunk for hunk in hunks if data.draw(st.booleans())]

    rest = text.changed(chosen).encode()
    assert rest.startswith(bom)
    rest, done = rest[len(bom) :], 0
    for hunk in chosen:
        untouched = b"".join(raw[done : hunk.start])
        assert rest.startswith(untouched)
        *added, rest = rest[len(untouched) :].split(b"\n", len(hunk.lines))
        assert [line.removesuffix(b"\r") for line in added] == [b"new"] * len(hunk.lines)
        done = hunk.end
    assert rest == b"".join(raw[done:])


@pytest.mark.parametrize(
    ("before", "change", "after"),
    [
        ("a\r\nb", Change(2, 2, ["c"]), "a\r\nb\r\nc"),
        ("a\r\nb", Change(1, 2, []), "a"),
        ("a\nb\r\nc\n", Change(1, 2, ["x", "y"]), "a\nx\r\ny\r\nc\n"),
        ("\ufeffa\n", Change(0, 0, ["top"]), "\ufefftop\na\n"),
    ],
)
def test_new_lines_end_like_their_neighbours(before, change, after):
    assert Text(before).changed([change]).raw == after


@pytest.mark.parametrize("reading", ["caf\ufffd", "café"])
def test_another_programs_reading_of_undecodable_bytes_is_no_change(reading):
    text = Text.decode(b"caf\xe9\nx = 1\n", "file")
    assert text.changed(diff(text.lines, text.recognise([reading, "x = 2", ""]))).encode() == b"caf\xe9\nx = 2\n"


@pytest.mark.parametrize(("data", "cause"), [(b"a\0b", "binary"), ("a".encode("utf-16"), "UTF-16")])
def test_what_is_not_text_is_refused(data, cause):
    with pytest.raises(PillionError, match=cause):
        Text.decode(data, "file")


def test_changed_words_are_marked():
    assert changed_words(["rate = 1 # tax"], ["rate = 25 # tax"]) == (
        [[("rate = ", False), ("1", True), (" # tax", False)]],
        [[("rate = ", False), ("25", True), (" # tax", False)]],
    )


def test_control_characters_are_shown_as_text():
    assert printable("a\x1b[2J\u202e\udce9\tb") == "a\\x1b[2J\\u202e\\xe9\tb"
