"""The reasons to deny or ask about a call, and how they combine into one ruling."""

from collections.abc import Iterable
from dataclasses import dataclass

from pillion.policy.calls import Decision, Mode, Ruling
from pillion.policy.settings.effective import Rule


@dataclass(frozen=True, slots=True)
class Concern:
    """One reason not to let a call through unasked. A call that raises no concern is allowed."""

    decision: Decision
    reason: str
    always: tuple[str, ...] = ()  # Allow rules that would remove this concern.
    is_firm: bool = False  # The user is asked even when permissions are bypassed.
    is_containable: bool = False  # A sandbox would contain the effect.


def deny(reason: str) -> Concern:
    return Concern(Decision.DENY, reason, is_firm=True)


def ask(reason: str, *always: str, is_firm: bool = False, is_containable: bool = False) -> Concern:
    return Concern(Decision.ASK, reason, always, is_firm, is_containable and not is_firm)


def matched(rule: Rule, decision: Decision) -> Concern:
    """The concern that a deny or ask rule raises when it covers the call."""
    if decision is Decision.DENY:
        return deny(f"denied by {rule}")
    return ask(f"{rule} asks first", is_firm=True)


def combine_concerns(concerns: Iterable[Concern], mode: Mode) -> Ruling:
    """Combine concerns into one ruling. The first denial wins, and the concerns after it are never computed.

    A question is kept in dontAsk mode too, since a hook may answer it. The pipeline refuses the call if none does.
    """
    questions = []
    for concern in concerns:
        if concern.decision is Decision.DENY:
            return Ruling(Decision.DENY, concern.reason)
        if concern.is_firm or mode is not Mode.BYPASS:
            questions.append(concern)
    if not questions:
        return Ruling(Decision.ALLOW)
    # The user sees one reason. A firm question matters most, and then one that no allow rule could remove.
    most_important = min(questions, key=lambda question: (not question.is_firm, bool(question.always)))
    # "Always allow" is offered only if it would remove every question.
    rules = []
    if all(question.always for question in questions):
        rules = [rule for question in questions for rule in question.always]
    return Ruling(
        Decision.ASK,
        most_important.reason,
        always=tuple(dict.fromkeys(rules)),
        is_firm=any(question.is_firm for question in questions),
        is_containable=all(question.is_containable for question in questions),
    )
