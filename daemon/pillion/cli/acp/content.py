"""What an editor shows for a tool call. Editors read text as Markdown, so any other text is put in a code block."""

from collections.abc import Iterable

from acp import schema

from pillion.protocol.reviews import HunkWithText, ReviewWithText
from pillion.text.content import well_formed
from pillion.text.display import fenced

Content = (
    schema.ContentToolCallContent
    | schema.FileEditToolCallContent
    | schema.TerminalToolCallContent
    | schema.ToolCallContentSession
)


def text(words: str) -> schema.TextContentBlock:
    return schema.TextContentBlock(text=well_formed(words))


def markdown(words: str) -> Content:
    return schema.ContentToolCallContent(content=text(words))


def verbatim(words: str) -> Content:
    return markdown(fenced(words.rstrip()))


def diffs(review: ReviewWithText, hunks: Iterable[HunkWithText]) -> list[Content]:
    """One diff for each hunk, with the lines around it."""
    shown: list[Content] = []
    for hunk in hunks:
        old = None if review["action"] == "create" else _in_context(hunk, hunk["old"])
        new = _in_context(hunk, hunk["new"])
        shown.append(schema.FileEditToolCallContent(path=review["path"], old_text=old, new_text=new))
        if hunk["remark"] not in ("", "new file"):
            shown.append(verbatim(hunk["remark"]))
    return shown


def _in_context(hunk: HunkWithText, lines: list[str]) -> str:
    return well_formed("".join(f"{line}\n" for line in [*hunk["above"], *lines, *hunk["below"]]))
