"""A session's questions, put to an editor as permission requests."""

from collections.abc import Awaitable, Callable
from typing import Any

from acp import Client, schema

from pillion.cli.acp.content import Content, diffs, markdown, verbatim
from pillion.cli.agent.channel import Event, new_key
from pillion.cli.hunks import Report

Options = dict[str, tuple[str, schema.PermissionOptionKind]]

_ONE_HUNK: Options = {"accept": ("Accept", "allow_once"), "reject": ("Reject", "reject_once")}


class Unanswered(Exception):
    """The editor chose nothing. The question stays open for the session's other clients."""


class Question:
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
        review = await self._call("reviews/show", id=id)
        if not (hunks := _open_hunks(review)):
            return
        options: Options = {
            "accept": ("Accept", "allow_once"),
            "always": ("Accept, and stop asking about edits", "allow_always"),
            "reject": ("Reject", "reject_once"),
        }
        if len(hunks) > 1:  # Not an `allow`, which an editor may be set to choose by itself.
            options["each"] = ("Go hunk by hunk", "reject_once")
        choice = await self._choose(diffs(review, hunks), options)
        if choice == "always":  # First, or the next edit could be asked about.
            await self._call("sessions/set", id=self._session, mode="acceptEdits")
        if choice != "each":
            await self._call("reviews/answer", id=id, choice="reject" if choice == "reject" else "accept")
            return
        while hunks := _open_hunks(review := await self._call("reviews/show", id=id)):
            place = markdown(f"Hunk {hunks[0]['index']} of {len(review['hunks'])}")
            choice = await self._choose([place, *diffs(review, hunks[:1])], _ONE_HUNK)
            await self._call("reviews/answer", id=id, choice=choice, hunk=hunks[0]["index"], seen="open")


def _open_hunks(review: Report) -> list[Report]:
    return [hunk for hunk in review["hunks"] if hunk["state"] == "open" and review["status"] == "open"]
