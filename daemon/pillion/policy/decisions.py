"""Reasons not to let a call through, and what a mode makes of them."""

from collections.abc import Iterable
from dataclasses import dataclass

from pillion.policy.calls import Decision, Mode, Ruling
from pillion.policy.settings.effective import Rule


@dataclass(frozen=True, slots=True)
class Concern:
    decision: Decision
    reason: str
    always: tuple[str, ...] = ()
    is_firm: bool = False  # It is asked even when permissions are bypassed.
    is_containable: bool = False  # A sandbox would contain it.


def deny(reason: str) -> Concern:
    return Concern(Decision.DENY, reason, is_firm=True)


def ask(reason: str, *always: str, is_firm: bool = False, is_containable: bool = False) -> Concern:
    return Concern(Decision.ASK, reason, always, is_firm, is_containable and not is_firm)


def matched(rule: Rule, decision: Decision) -> Concern:
    """For a deny or ask rule that covers the call."""
    return deny(f"denied by {rule}") if decision is Decision.DENY else ask(f"{rule} asks first", is_firm=True)


def settle(concerns: Iterable[Concern], mode: Mode) -> Ruling:
    """A question stands in dontAsk mode too, since a hook may answer it. The pipeline refuses one that is left."""
    questions = []
    for concern in concerns:
        if concern.decision is Decision.DENY:
            return Ruling(Decision.DENY, concern.reason)
        if concern.is_firm or mode is not Mode.BYPASS:
            questions.append(concern)
    if not questions:
        return Ruling(Decision.ALLOW)
    # What no rule could spare the user is what they most need to hear.
    reason = min(questions, key=lambda one: (not one.is_firm, bool(one.always))).reason
    rules = [rule for one in questions for rule in one.always] if all(one.always for one in questions) else []
    is_firm, is_containable = any(one.is_firm for one in questions), all(one.is_containable for one in questions)
    return Ruling(Decision.ASK, reason, tuple(dict.fromkeys(rules)), is_firm, is_containable)
