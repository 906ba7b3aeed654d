"""What a tool call shows. Editors read text as Markdown, so whatever is not Markdown is fenced."""

from collections.abc import Iterable

from acp import schema

from pillion.cli.tui.hunks import Report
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


def diffs(review: Report, hunks: Iterable[Report]) -> list[Content]:
    """One diff for each hunk, with the lines around it."""

    def side(hunk: Report, name: str) -> str:
        return well_formed("".join(f"{line}\n" for line in (*hunk["above"], *hunk[name], *hunk["below"])))

    shown: list[Content] = []
    for hunk in hunks:
        is_new = review["action"] == "create"
        old = None if is_new else side(hunk, "old")
        shown.append(schema.FileEditToolCallContent(path=review["path"], old_text=old, new_text=side(hunk, "new")))
        if hunk["remark"] not in ("", "new file"):
            shown.append(verbatim(hunk["remark"]))
    return shown
