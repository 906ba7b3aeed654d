"""What the simulation's people have typed, allowed and been told. It knows nothing of how Pillion works.

Every line that anyone writes is a word of its own, so a line can be followed through buffers, files and reviews.
"""

import itertools
from collections import Counter

CANARY = "CANARY"


class Violation(AssertionError):
    pass


def words(text):
    return set(text.split())


class Ledger:
    def __init__(self):
        self._numbers = itertools.count(1)
        self.owed = {}  # Words that must survive, each with its file's name.
        self.unapproved = set()
        self.answers = []  # Acknowledged: review, hunk and state.
        self.events = {}  # By session and seq, as some client saw them.
        self.prompts = {}  # Acknowledged: seq by session and key.
        self.counts = Counter()

    def word(self, kind):
        return f"{kind}{next(self._numbers)}"

    def wrote(self, name, kind):
        self.owed[word := self.word(kind)] = name
        return word

    def proposed(self):
        self.unapproved.add(word := self.word("proposed"))
        return word

    def release(self, lines):
        """The user has knowingly given these up."""
        for word in lines:
            self.owed.pop(word, None)

    def deciding(self, review, hunks, choice):
        """Called before the answer is sent, since a kill can leave it carried out and not acknowledged."""
        for hunk in hunks:
            old, new = set(hunk["old"]), set(hunk["new"])
            if choice == "accept":
                self.release(old - new)
                if review["kind"] == "proposed":
                    self.unapproved -= new
            elif choice == "reject" and review["kind"] != "proposed":
                self.release(new - old)

    def check_consent(self, text, where):
        if found := words(text) & self.unapproved:
            raise Violation(f"an unapproved proposal is in {where}: {sorted(found)}")

    def check_secrecy(self, data, where):
        if (at := (text := data if isinstance(data, str) else data.decode("latin-1")).find(CANARY)) >= 0:
            raise Violation(f"a denied canary is in {where}: {text[max(at - 300, 0) : at + 100]!r}")

    def saw(self, session, events):
        for event in events:
            known = self.events.setdefault((session, event["seq"]), event)
            if any(known.get(name) != event.get(name) for name in ("at", "type")):  # A device sees only some fields.
                raise Violation(f"an acknowledged event was lost: {known} is now {event}")

    def check_log(self, session, events):
        self.saw(session, events)
        seen = [seq for known, seq in self.events if known == session]
        if [event["seq"] for event in events] != list(range(1, len(events) + 1)) or max(seen, default=0) > len(events):
            raise Violation(f"an acknowledged event was lost: {len(events)} are left of {max(seen)} in {session}")
        stored = [(event["key"], event["seq"]) for event in events if event["type"] == "prompt"]
        acknowledged = {(key, seq) for (known, key), seq in self.prompts.items() if known == session}
        if len(dict(stored)) != len(stored) or not acknowledged <= set(stored):
            raise Violation(f"an acknowledged prompt was lost or doubled: {acknowledged} against {stored}")
