"""What each event adds to the scrollback. It remembers only the current turn, so no event costs more than the last."""

import itertools
from collections.abc import Callable

from pillion.cli.tui import hunks, paint
from pillion.cli.tui.hunks import Line, Report
from pillion.cli.tui.stream import Stream
from pillion.client.channel import Event
from pillion.client.events import is_reply, reply_text, result_text, retry_text
from pillion.text.display import count

_ENDINGS = {
    "interrupted": "Interrupted.",
    "max_turns": "Stopped at --max-turns. Say so to go on.",
    "max_budget": "Stopped at --max-budget-usd.",
    "max_tokens": "Stopped at the limit on tokens.",
}
_UNDER: Line = [("dim", "  └ ")]
_OUTPUT_LINES = 4
_VERBOSE_LINES = 200
_DIFF_LINES = 40
_PROMPT_LINES = 12


class Transcript:
    def __init__(self, width: Callable[[], int], *, verbose: bool = False) -> None:
        self._width = width
        self._verbose = verbose
        self._rows: list[str] = []
        self._stream = Stream()
        self._heading = ""  # The call that the last rows asked about, whose outcome can go beneath them.
        self._shown: set[str] = set()  # Reviews whose diff is in the scrollback.
        self._is_in_turn = False
        self._refusal = ""  # The last that was shown in this turn, which may also end with it.
        self.queued: dict[int, str] = {}

    def drain(self) -> list[str]:
        rows, self._rows = self._rows, []
        return rows

    def tail(self) -> list[str]:
        return self._stream.tail(self._width())

    def stream(self, text: str) -> None:
        if text:
            self._add(self._stream.feed(text, self._width()))

    def say(self, *lines: Line) -> None:
        self._add(["", *(row for line in lines for row in paint.folded([("", "  ")], line, self._width()))])

    def complain(self, message: str) -> None:
        self.say([("red", message[:1].upper() + message[1:])])

    def table(self, entries: dict[str, str]) -> None:
        room = max(map(len, entries)) + 2
        self._add([""])
        for name, meaning in entries.items():
            self._add(paint.folded([("cyan", f"  {name:{room}}")], [("", meaning)], self._width()))

    def hunk(self, review: Report, hunk: Report) -> None:
        self._rows += ["", *(row for line in hunks.hunk_lines(review, hunk) for row in self._diff_rows(line))]

    def take(self, event: Event) -> None:
        match event["type"]:
            case "prompt" if event.get("sender"):
                self._head("cyan", event["sender"], "says")
                self._output(event["text"], "", from_start=True)
            case "prompt" if self._is_in_turn:
                self.queued[event["seq"]] = event["text"]
            case "prompt":
                self._prompt(event["text"], event.get("by"))
            case "message" if is_reply(event):
                self._is_in_turn = True
                self._add(self._stream.finish(self._width(), reply_text(event)))
            case "message":
                self._is_in_turn = True
                self._unqueue(event["prompts"])
            case "tool_result" if event["name"] in ("TaskCreate", "TaskUpdate") and not event["is_error"]:
                if event["summary"].endswith(": completed"):  # The rest shows above the prompt.
                    self.say([("green", "✓ "), ("dim", event["summary"].removesuffix(": completed"))])
            case "tool_result":
                self._result(event)
            case "question":
                self._question(event)
            case "retry":
                self._add(self._stream.finish(self._width()))
                self.say([("yellow", retry_text(event))])
            case "expansion" if not event["text"]:
                self._unqueue(event["prompts"])
                if event["error"]:
                    self._refusal = event["error"]
                    self.complain(event["error"])
            case "compaction":
                what = "Summarised the conversation" if event["content"] else "Cleared old results"
                self.say([("dim", f"{what} to make room. The log keeps everything.")])
            case "output":
                self.say(*([("", line)] for line in event["text"].split("\n")))
            case "notice":
                self.say([("yellow", event["text"])])
            case "rewind":
                what = " and ".join(f"the {name}" for name in ("conversation", "files") if event[name])
                self.say([("yellow", f"Rewound {what}.")])
            case "turn_end":
                self._end(event)

    def _add(self, rows: list[str], heading: str = "") -> None:
        if rows:
            self._rows += rows
            self._heading = heading

    def _unqueue(self, prompts: list[int]) -> None:
        for seq in prompts:
            if seq in self.queued:
                self._prompt(self.queued.pop(seq))

    def _prompt(self, text: str, by: str | None = None) -> None:
        self._is_in_turn = True
        lines = text.strip().split("\n")
        body: Line = [("bold", "\n".join(lines[:_PROMPT_LINES]))]
        body += [("dim", f"\n… {count(more, 'more line')}")] if (more := len(lines[_PROMPT_LINES:])) else []
        body += [("dim", f"  · {by}")] if by else []
        self._add(["", *paint.folded([("bold cyan", "> ")], body, self._width())])

    def _head(self, colour: str, name: str, subject: str, heading: str = "") -> None:
        self._add(["", *paint.folded([(colour, "● ")], [("bold", name), ("", f" {subject}")], self._width())], heading)

    def _under(self, style: str, text: str) -> None:
        self._rows += paint.folded(_UNDER, [(style, text)], self._width())

    def _result(self, event: Event) -> None:
        if self._heading != event["id"]:
            first, newline, _ = event["subject"].partition("\n")
            self._head("red" if event["is_error"] else "green", event["name"], first + " …" * bool(newline))
        self._heading = ""
        self._under("red" if event["is_error"] else "dim", event["summary"] or "Done")
        if report := event.get("report"):
            if report["id"] not in self._shown:
                self._diff(report, None if self._verbose else _DIFF_LINES)
        elif (self._verbose or event["name"] in ("Bash", "TaskOutput")) and event["summary"] != "interrupted":
            self._output(result_text(event).strip("\n"), event["summary"])

    def _output(self, text: str, summary: str, *, from_start: bool = False) -> None:
        lines = [line for line in text.replace("\r\n", "\n").split("\n") if line.rstrip(".") != summary.rstrip(".")]
        most = _VERBOSE_LINES if self._verbose else _OUTPUT_LINES
        if len(lines) > most + 1 and from_start:
            lines = [*lines[:most], f"… {count(len(lines) - most, 'more line')}"]
        elif len(lines) > most + 1:
            lines = [f"… {count(len(lines) - most, 'earlier line')}", *lines[-most:]]
        self._rows += [paint.clipped([("dim", f"    {line.expandtabs(4)}")], self._width()) for line in lines]

    def _diff(self, review: Report, most: int | None) -> None:
        lines = (line for hunk in review["hunks"] for line in hunks.hunk_lines(review, hunk))
        for line in itertools.islice(lines, most):
            if line[0][0] != "cyan" or len(review["hunks"]) > 1:  # A lone hunk needs no title.
                self._rows += self._diff_rows(line)
        if next(lines, None):
            self._rows += self._diff_rows(
                [("cyan", ""), ("dim", f"… `pillion review show {review['id']}` has the rest")]
            )

    def _diff_rows(self, line: Line) -> list[str]:
        if line[0][0] == "cyan":
            return paint.folded([("", "    ")], [part for part in line if part[1] != "open"], self._width())
        return paint.folded([("", "  "), *line[:2]], line[2:], self._width())

    def _question(self, event: Event) -> None:
        """What is being asked about goes to the scrollback whole, where no window is too small for it."""
        asker = f"{event['agent']}: " if event.get("agent") else ""
        if event["kind"] == "permission":
            self._head("yellow", asker + event["tool"], event["subject"], event["id"])
        elif event["kind"] == "review":
            self._head("yellow", f"{asker}Change", event["name"], event["id"])
            if report := event.get("report"):
                self._shown.add(report["id"])
                self._diff(report, None)
        elif event["kind"] == "plan":
            self._head("yellow", "Plan", "", event["id"])
            self._rows += ["", *paint.markdown(event["plan"], self._width())]

    def _end(self, event: Event) -> None:
        self._add(self._stream.finish(self._width()))
        self._is_in_turn, refusal, self._refusal = False, self._refusal, ""
        self._shown.clear()
        if event["outcome"] == "error" and event["text"] != refusal:
            self.complain(event["text"])
        elif event["outcome"] not in ("done", "error"):
            self.say([("yellow", _ENDINGS.get(event["outcome"], f"Stopped: {event['text']}"))])
        for text in self.queued.values():
            self.say([("dim", f"Not sent: {text}")])
        self.queued.clear()
