import pytest
from hypothesis import given
from hypothesis import strategies as st

from pillion.text.buffer import Buffer
from pillion.text.content import body
from pillion.text.diff import diff
from pillion_lsp.protocol.convert import text_edits
from tests.kit.editor import offset_of, position

pieces = st.lists(st.sampled_from(["a", "é", "日", "😀", "\n", "\r\n", "\x0c", "\u2028", "\x85", "\rx"]), max_size=12)
encodings = st.sampled_from(["utf-8", "utf-16", "utf-32"])


@given(st.data(), pieces, encodings)
def test_any_sequence_of_edits_keeps_the_copy_equal_to_a_reference(data, reference, encoding):
    buffer = Buffer("".join(reference))
    for inserted in data.draw(st.lists(pieces, max_size=10)):
        start, end = sorted(data.draw(st.integers(0, len(reference))) for _ in range(2))
        points = [position("".join(reference), len("".join(reference[:at])), encoding) for at in (start, end)]
        buffer.edit(tuple((point["line"], point["character"]) for point in points), "".join(inserted), encoding)
        reference[start:end] = inserted
        assert buffer.text == "".join(reference)
        assert buffer.lines == "".join(reference).replace("\r\n", "\n").split("\n")


@given(pieces, pieces, encodings, st.sampled_from([None, True, False]), st.booleans())
def test_line_changes_become_edits_with_the_same_effect(old, new, encoding, final_newline, is_neovim):
    text, wanted = "".join(old), body(Buffer("".join(new) + "end").lines)
    buffer = Buffer(text)
    edits = text_edits(buffer, diff(body(buffer.lines), wanted), final_newline, encoding, is_neovim=is_neovim)
    places = [[offset_of(text, vars_of(point), encoding) for point in (e.range.start, e.range.end)] for e in edits]
    assert [at for place in places for at in place] == sorted(at for place in places for at in place)
    ends_in_newline = text.endswith("\n") if final_newline is None else final_newline
    for (start, end), edit in reversed(list(zip(places, edits, strict=True))):
        text = text[:start] + edit.new_text + text[end:]
    assert Buffer(text).lines == wanted + [""] * ends_in_newline


def vars_of(point):
    return {"line": point.line, "character": point.character}


@pytest.mark.parametrize(("text", "after"), [("abc\n", "abcX\n"), ("abc\r\n", "abcX\r\n"), ("é😀", "é😀X")])
def test_a_column_past_the_end_means_the_end_of_the_line(text, after):
    buffer = Buffer(text)
    buffer.edit(((0, 99), (0, 99)), "X", "utf-16")
    assert buffer.text == after
