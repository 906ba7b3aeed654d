"""Diffs that never hold up the event loop. Run as a program, this is the worker for one hard diff."""

import asyncio
import pickle
import sys

from pillion.errors import PillionError
from pillion.text.diff import Change, Lines, diff, quick_diff

_workers = asyncio.Semaphore(2)


async def changes_between(old: Lines, new: Lines) -> list[Change]:
    if old is new:
        return []
    if (changes := quick_diff(old, new)) is not None:
        return changes
    async with _workers:
        # A thread would still hold the GIL.
        pipe = asyncio.subprocess.PIPE
        worker = await asyncio.create_subprocess_exec(sys.executable, "-Pm", __name__, stdin=pipe, stdout=pipe)
        try:
            reply, _ = await worker.communicate(pickle.dumps(("\n".join(old), "\n".join(new))))
        finally:
            if worker.returncode is None:
                worker.kill()
    if worker.returncode:
        raise PillionError(f"the process that compares large files ended with status {worker.returncode}.")
    return [Change(start, end, new[at : at + count]) for start, end, at, count in pickle.loads(reply)]


def _work() -> None:
    old, new = (text.split("\n") for text in pickle.load(sys.stdin.buffer))
    places, shift = [], 0
    for change in diff(old, new):
        places.append((change.start, change.end, change.start + shift, len(change.lines)))
        shift += change.growth
    pickle.dump(places, sys.stdout.buffer)


if __name__ == "__main__":
    _work()
