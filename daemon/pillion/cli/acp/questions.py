"""A session's questions, put to an editor as permission requests."""

from collections.abc import Awaitable, Callable
from typing import Any

from acp import Client, schema

from pillion.cli.acp.content import Content, diffs, markdown, verbatim
from pillion.cli.tui.hunks import Report
from pillion.client.channel import Event, new_key

Options = dict[str, tuple[str, schema.PermissionOptionKind]]

_WHOLE_REVIEW: Options = {
    "accept": ("Accept", "allow_once"),
    "always": ("Accept, and stop asking about edits", "allow_always"),
    "reject": ("Reject", "reject_once"),
}
_EACH: Options = {"each": ("Go hunk by hunk", "reject_once")}  # Not an `allow`, which an editor may choose by itself.
_ONE_HUNK: Options = {"accept": ("Accept", "allow_once"), "reject": ("Reject", "reject_once")}


class Unanswered(Exception):
    """The editor chose nothing. The question stays open for the session's other clients."""


class QuestionDialog:
    def __init__(self, event: Event, session: str, editor: Client, call: Callable[..., Awaitable[Any]]) -> None:
        self._event = event
        self._session = session
        self._editor = editor
        self._call = call

    async def put(self) -> None:
        event = self._event
        match event["kind"]:
            case "permission":
                always: Options = {"always": (f"Always allow {', '.join(event['always'])}", "allow_always")}
                options: Options = {"yes": ("Allow", "allow_once"), **(always if event["always"] else {})}
                about = "\n\n".join(filter(None, (event["subject"], event["reason"])))
                await self._answer(await self._choose([verbatim(about)], {**options, "no": ("Reject", "reject_once")}))
            case "plan":
                options = {
                    "yes": ("Yes, and ask before edits", "allow_once"),
                    "always": ("Yes, and accept edits", "allow_always"),
                    "no": ("Keep planning", "reject_once"),
                }
                await self._answer(await self._choose([markdown(event["plan"])], options))
            case "choices":
                await self._choices(event["questions"])
            case "review":
                await self._review(event["review"])

    async def _choose(self, content: list[Content], options: Options) -> str:
        response = await self._editor.request_permission(
            session_id=self._session,
            tool_call=schema.ToolCallUpdate(tool_call_id=self._event["id"], content=content),
            options=[
                schema.PermissionOption(option_id=id, name=name, kind=kind) for id, (name, kind) in options.items()
            ],
        )
        if not isinstance(response.outcome, schema.AllowedOutcome) or response.outcome.option_id not in options:
            raise Unanswered
        return response.outcome.option_id

    async def _answer(self, choice: str, **more: object) -> None:
        question = self._event["id"]
        await self._call("sessions/answer", id=self._session, question=question, key=new_key(), choice=choice, **more)

    async def _choices(self, questions: list[Event]) -> None:
        answers = {}
        for asked in questions:
            if not (labels := await self._labels(asked)):
                await self._answer("no")
                return
            answers[asked["question"]] = ", ".join(labels)
        await self._answer("yes", answers=answers)

    async def _labels(self, asked: Event) -> list[str]:
        """A request has one answer, so a question that takes several is put until the user is done."""
        lines = [f"- {one['label']}: {one.get('description', '')}".removesuffix(": ") for one in asked["options"]]
        about = [markdown("\n".join([asked["question"], "", *lines]))]
        left: Options = {str(at): (one["label"], "allow_once") for at, one in enumerate(asked["options"])}
        labels: list[str] = []
        while left and (not labels or asked.get("multiSelect")):
            choice = await self._choose(about, {**left, "no": ("Done" if labels else "Don't answer", "reject_once")})
            if choice == "no":
                break
            labels.append(left.pop(choice)[0])
        return labels

    async def _review(self, id: str) -> None:
        one_by_one = False
        while hunks := _open_hunks(review := await self._call("reviews/show", id=id)):
            options = _WHOLE_REVIEW | (_EACH if len(hunks) > 1 else {})
            place = []
            if one_by_one:
                hunks, options = hunks[:1], _ONE_HUNK
                place = [markdown(f"Hunk {hunks[0]['index']} of {len(review['hunks'])}")]
            choice = await self._choose([*place, *diffs(review, hunks)], options)
            if choice == "each":
                one_by_one = True
            elif choice == "reject" or not _has_news(hunks, await self._call("reviews/show", id=id)):
                if choice == "always":  # First, or the next edit could be asked about.
                    await self._call("sessions/set", id=self._session, mode="acceptEdits")
                which = {"hunk": hunks[0]["index"], "seen": "open"} if one_by_one else {}
                await self._call("reviews/answer", id=id, choice="reject" if choice == "reject" else "accept", **which)


def _has_news(shown: list[Report], now: Report) -> bool:
    """A request cannot change once it is put. If another agent has come to these lines since, it is put again."""
    pairs = ((hunk, now["hunks"][hunk["index"] - 1]) for hunk in shown)
    return any(old["new"] != new["new"] or new["remark"] not in ("", old["remark"]) for old, new in pairs)


def _open_hunks(review: Report) -> list[Report]:
    return [hunk for hunk in review["hunks"] if hunk["state"] == "open" and review["status"] == "open"]
