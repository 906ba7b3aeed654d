"""Lines, positions, diff and three-way merge. Pure: nothing here does I/O.

A text's lines are `text.split("\\n")`, as in LSP: a final newline is a last line that is empty.
"""
