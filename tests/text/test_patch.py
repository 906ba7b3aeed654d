import difflib

import pytest
from hypothesis import given
from hypothesis import strategies as st

from pillion.errors import PillionError
from pillion.text.content import Text
from pillion.text.patch import parse

lines = st.lists(st.sampled_from(["a\n", "b\n", "\n", "-- c\n", "++ d\n", "@@\n"]), max_size=15)


@given(lines, lines, st.integers(0, 3))
def test_a_unified_diff_gives_the_new_text(old, new, context):
    new = [*new, "end\n"]
    [file] = parse("".join(difflib.unified_diff(old, new, "a/f.py", "b/f.py", n=context)))
    assert (file.path, file.applied_to(Text("".join(old))).raw) == ("f.py", "".join(new))


def test_a_hunk_is_found_after_lines_were_added_above_it():
    [file] = parse("--- f\n+++ f\n@@ -1,2 +1,2 @@\n a\n-b\n+B\n\\ No newline at end of file\n")
    assert file.applied_to(Text("x\ny\na\nb\n")).raw == "x\ny\na\nB"


def test_git_quotes_odd_names():
    name = r'"{}/my \346\227\245.py"'
    a, b = name.format("a"), name.format("b")
    [file] = parse(f"diff --git {a} {b}\nnew file mode 100755\n--- /dev/null\n+++ {b}\n@@ -0,0 +1 @@\n+x\n")
    assert (file.path, file.creates, file.executable) == ("my 日.py", True, True)


@pytest.mark.parametrize(
    ("patch", "cause"),
    [
        ("hello\n", "not a unified diff"),
        ("--- f\n+++ f\n@@ -1,2 +1,2 @@\n a\n", "line 3 of the patch is cut short"),
        ("--- f\n+++ f\n@@ nonsense\n", "line 3 of the patch is not a hunk header"),
        ("--- f\n+++ f\n@@ -1 +1 @@\n-a\n+b\n+c\n", "line 6 of the patch lies past the end"),
        ("--- f\n+++ f\n@@ -1 +1 @@\n-other\n+b\n", "does not fit f"),
        ("diff --git a/f b/g\nrename from f\n", "renames a file"),
    ],
)
def test_a_bad_patch_is_refused_with_its_cause(patch, cause):
    with pytest.raises(PillionError, match=cause):
        parse(patch)[0].applied_to(Text("a\n"))
