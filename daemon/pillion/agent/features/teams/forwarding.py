"""Copies a subagent's questions, warnings and costs to its lead's log, since the user watches only the lead.

In the lead's log, a subagent's question has the id `SESSION/ID`.
"""

from typing import cast

from pillion.protocol.events import AnswerEvent, Event, NewAnswer, NewQuestion, QuestionEvent
from pillion.sessions.log import Log


def forward(event: Event, child: Log, lead: Log, name: str) -> None:
    """Give the lead's log what it needs of an event that the subagent `name` has just stored."""
    if event["type"] in ("question", "answer"):
        match_questions(child, lead, name)
    elif event["type"] == "notice":
        lead.append({"type": "notice", "text": f"{name}: {event['text']}", "paths": event.get("paths", [])})
    elif event["type"] == "usage" or (event["type"] == "message" and event["role"] == "assistant"):
        lead.append(
            {
                "type": "usage",
                "purpose": f"agent {name}",
                "model": event["model"],
                "usage": event["usage"],
                "cost_usd": event["cost_usd"],
            }
        )


def match_questions(child: Log, lead: Log, name: str) -> None:
    """Copy a subagent's open questions to its lead, and each answer from the log that has it to the one that does not.

    This goes only by what the two logs hold, so it also repairs them after a crash.
    """
    for id in child.history.open_questions:
        shared_id = f"{child.id}/{id}"
        if shared_id not in lead.history.questions:
            lead.append(_copy_question(child.history.questions[id], shared_id, name))
        elif shared_id in lead.history.answers and id not in child.history.answers:
            child.append(_copy_answer(lead.history.answers[shared_id], id))
    for shared_id in _open_questions_of(child.id, lead):
        id = shared_id.partition("/")[2]
        if id in child.history.answers and shared_id not in lead.history.answers:
            lead.append(_copy_answer(child.history.answers[id], shared_id))


def withdraw_questions(child: str, lead: Log) -> None:
    """Close the questions that the subagent with the session id `child` has open in its lead's log."""
    for shared_id in _open_questions_of(child, lead):
        lead.answer(shared_id, "", "withdrawn")


def _open_questions_of(child: str, lead: Log) -> list[str]:
    return [id for id in lead.history.open_questions if id.startswith(f"{child}/")]


# These two casts are needed because mypy cannot tell that an event without its stamp is the matching `New` type.
def _copy_question(question: QuestionEvent, id: str, agent: str) -> NewQuestion:
    return cast(NewQuestion, _without_stamp(question) | {"id": id, "agent": agent})


def _copy_answer(answer: AnswerEvent, question: str) -> NewAnswer:
    return cast(NewAnswer, _without_stamp(answer) | {"question": question})


def _without_stamp(event: Event) -> dict[str, object]:
    return {name: value for name, value in event.items() if name not in ("seq", "at")}
