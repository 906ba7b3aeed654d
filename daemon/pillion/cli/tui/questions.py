"""The agent's open questions, and the menus that answer them."""

from functools import partial
from typing import Any

from pillion.cli.tui.hunks import Report
from pillion.cli.tui.menu import Menu, Option
from pillion.cli.tui.request_queue import RequestQueue
from pillion.cli.tui.transcript import Transcript
from pillion.client.channel import Event, new_key
from pillion.text.display import count

_MAX_RULES = 5


class Questions:
    def __init__(self, errands: RequestQueue, transcript: Transcript) -> None:
        self._errands = errands
        self._transcript = transcript
        self._open: dict[str, Event] = {}
        self.current: Event = {}
        self.menu: Menu | None = None

    def take(self, event: Event) -> None:
        if event["type"] == "question":
            self._open[event["id"]] = event
        elif event["type"] == "answer":
            self._open.pop(event["question"], None)
        elif event["type"] == "turn_end":  # A subagent in the background still waits.
            self._open = {id: question for id, question in self._open.items() if question.get("agent")}

    def refresh(self, open_ids: list[str]) -> None:
        oldest = next((question for id, question in self._open.items() if id in open_ids), {})
        if oldest.get("id") != self.current.get("id"):
            self.current = oldest
            self._begin()

    def _begin(self) -> None:
        question = self.current
        asker = f" for {question['agent']}" if question.get("agent") else ""
        match question.get("kind"):
            case "permission":
                always = Option("Yes, and always allow", partial(self._answer, "always"), ", ".join(question["always"]))
                can_show_rules = 0 < len(question["always"]) <= _MAX_RULES  # More would push the command out of sight.
                options = [Option("Yes", partial(self._answer, "yes")), *[always] * can_show_rules]
                self.menu = Menu(
                    f"Allow {question['tool']}{asker}?", [*options, *self._refusals("No")], question["reason"]
                )
            case "plan":
                options = [
                    Option("Yes, and ask before edits", partial(self._answer, "yes")),
                    Option("Yes, and accept edits", partial(self._answer, "always")),
                ]
                self.menu = Menu("Go ahead with this plan?", [*options, *self._refusals("Keep planning")])
            case "choices":
                self._choose({}, [])
            case "review":
                self._whole_review()
            case _:
                self.menu = None

    def _refusals(self, label: str) -> list[Option]:
        def refuse(text: str = "") -> None:
            self._answer("no", text=text)

        return [Option(label, refuse), self._typing(f"{label}, and say why", Menu("Why?", typed=refuse))]

    def _typing(self, label: str, line: Menu) -> Option:
        def choose() -> None:
            line.back = partial(setattr, self, "menu", self.menu)
            self.menu = line

        return Option(label, choose)

    def _send(self, method: str, **params: Any) -> None:
        self.menu = None
        self._errands.call(method, failed=partial(self._ask_again, self.current), **params)

    def _ask_again(self, question: Event) -> None:
        if question is self.current:
            self._begin()

    def _answer(self, choice: str, **more: object) -> None:
        question = self.current["id"]
        self._send("sessions/answer", id=self._errands.id, question=question, key=new_key(), choice=choice, **more)

    def _choose(self, answers: dict[str, str], ticked: list[str], step: int = 0, at: int = 0) -> None:
        questions = self.current["questions"]
        if step == len(questions):
            self._answer("yes", answers=answers)
            return
        asked = questions[step]

        def settle(*labels: str) -> None:
            self._choose(answers | {asked["question"]: ", ".join(filter(None, [*ticked, *labels]))}, [], step + 1)

        options = []
        for index, option in enumerate(asked["options"]):
            label, detail = option["label"], option.get("description", "")
            if asked.get("multiSelect"):
                after = [one for one in ticked if one != label] if label in ticked else [*ticked, label]
                tick = partial(self._choose, answers, after, step, index)
                options.append(Option(f"[{'x' if label in ticked else ' '}] {label}", tick, detail))
            else:
                options.append(Option(label, partial(settle, label), detail))
        options += [Option("Done", settle)] if asked.get("multiSelect") else []
        options.append(self._typing("Something else", Menu(asked["question"], typed=settle)))
        options.append(Option("Don't answer", partial(self._answer, "no")))
        place = f" ({step + 1} of {len(questions)})" if len(questions) > 1 else ""
        self.menu = Menu(asked["question"], options, f"{asked.get('header', '')}{place}", at=at)

    def _whole_review(self) -> None:
        question = self.current

        def decide(choice: str, reason: str = "") -> None:
            self._send("reviews/answer", id=question["review"], choice=choice, reason=reason)

        def stop_asking() -> None:
            self._errands.ask("set", mode="acceptEdits")  # First, or the next edit could be asked about.
            decide("accept")

        hunks = len(question["report"]["hunks"]) if question.get("report") else 0
        options = [
            Option("Accept", partial(decide, "accept")),
            Option("Accept, and stop asking", stop_asking, "about edits, in this session"),
            Option("Reject", partial(decide, "reject")),
            self._typing("Reject, and say why", Menu("Why?", typed=partial(decide, "reject"))),
        ]
        options += [Option("Go hunk by hunk", self._next_hunk, count(hunks, "hunk"))] if hunks > 1 else []
        self.menu = Menu(f"Accept this change to {question['name']}?", options, "or answer in your editor")

    def _next_hunk(self) -> None:
        self.menu, question = None, self.current
        self._errands.call(
            "reviews/show",
            then=partial(self._one_hunk, question),
            failed=partial(self._ask_again, question),
            id=question["review"],
        )

    def _one_hunk(self, question: Event, review: Report) -> None:
        hunk = next((hunk for hunk in review["hunks"] if hunk["state"] == "open"), None)
        if question is not self.current or hunk is None:
            return

        def decide(choice: str, reason: str = "") -> None:
            self._send("reviews/answer", id=review["id"], choice=choice, reason=reason, hunk=hunk["index"], seen="open")
            self._next_hunk()

        self._transcript.hunk(review, hunk)
        options = [
            Option("Accept", partial(decide, "accept")),
            Option("Reject", partial(decide, "reject")),
            self._typing("Reject, and say why", Menu("Why?", typed=partial(decide, "reject"))),
            Option("Answer the rest together", self._begin),
        ]
        self.menu = Menu(f"Accept hunk {hunk['index']} of {len(review['hunks'])}?", options)
