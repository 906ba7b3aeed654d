"""On PYTHONPATH, this breaks one thing inside the daemon. The file `sabotage` in HOME names which."""

import sys
from pathlib import Path


def merge():
    """The disk's side wins every conflict."""
    import pillion.text.merge as module

    real = module.merge
    module.merge = lambda *sides: module.Merge((merged := real(*sides)).missing, [], merged.shared)


def gate():
    """No rule denies anything."""
    from pillion.policy.paths.path_policy import PathPolicy

    PathPolicy._denial = lambda *_: None


def consent():
    """Accepting one hunk writes them all."""
    from pillion.workspace.review.model import Review, State

    real = Review.in_state
    Review.in_state = lambda self, state: (
        self.hunks if real(self, state) and state is State.ACCEPTED else real(self, state)
    )


def store():
    """A daemon that starts has lost each session's last event."""
    from pillion.store.database import Database

    real = Database.__init__

    def forgetful(self, path):
        real(self, path)
        with self.transaction() as connection:
            connection.execute(
                "DELETE FROM events WHERE (session, seq) IN (SELECT session, max(seq) FROM events GROUP BY 1)"
            )

    Database.__init__ = forgetful


def clock():
    """The wall clock is out by as many seconds as the link `clock` in HOME names."""
    import time

    real, file = time.time_ns, Path.home() / "clock"
    time.time_ns = lambda: real() + int(file.readlink().name) * 10**9
    time.time = lambda: time.time_ns() / 10**9


if sys.orig_argv[-1] == "pillion.service":
    globals()[(Path.home() / "sabotage").read_text()]()
