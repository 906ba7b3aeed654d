"""What of a subagent's log its lead's log must have too: questions, for the user watches the lead, and costs."""

from pillion.protocol.events import Event
from pillion.sessions.log import Log

_OWN_FIELDS = ("seq", "at", "type")


def forward(event: Event, child: Log, lead: Log, name: str) -> None:
    if event["type"] in ("question", "answer"):
        match_questions(child, lead, name)
    elif event["type"] == "notice":
        lead.append({"type": "notice", "text": f"{name}: {event['text']}", "paths": event.get("paths", [])})
    elif event["type"] == "usage" or event.get("role") == "assistant":
        lead.append(
            {"type": "usage", "purpose": f"agent {name}", **{key: event[key] for key in ("model", "usage", "cost_usd")}}
        )


def match_questions(child: Log, lead: Log, name: str) -> None:
    """Whichever log has an answer first passes it to the other. It goes by the logs, so it also mends after a crash."""
    for id in child.history.open_questions:
        if (shared := f"{child.id}/{id}") not in lead.history.questions:
            lead.append({"type": "question"} | _body(child.history.questions[id]) | {"id": shared, "agent": name})
        elif (answer := lead.history.answers.get(shared)) and id not in child.history.answers:
            child.append({"type": "answer"} | _body(answer) | {"question": id})
    for shared in _asked_by(child.id, lead):
        if (answer := child.history.answers.get(shared.partition("/")[2])) and shared not in lead.history.answers:
            lead.append({"type": "answer"} | _body(answer) | {"question": shared})


def withdraw_questions(child: str, lead: Log) -> None:
    for shared in _asked_by(child, lead):
        lead.answer(shared, "", "withdrawn")


def _asked_by(child: str, lead: Log) -> list[str]:
    return [id for id in lead.history.open_questions if id.startswith(f"{child}/")]


def _body(event: Event) -> Event:
    return {name: value for name, value in event.items() if name not in _OWN_FIELDS}
