"""Diffs that never hold up the event loop.

An easy diff is done on the spot, and a hard one in a child process. Run as a program, this module is that process: it
reads both sides from its input, and writes where they differ to its output.
"""

import asyncio
import contextlib
import pickle
import sys

from pillion.errors import PillionError
from pillion.text.content import Text
from pillion.text.diff import Change, Lines, diff, quick_diff

_workers = asyncio.Semaphore(2)
_LARGE = 1_000_000  # Characters.
_SLICE = 20_000  # Lines.
# From its bytes coming in to its answer going out, a request takes several iterations of the event loop.
_LOOP_ITERATIONS_PER_REQUEST = 8


async def yield_if_large(*sides: Text | Lines | str | None) -> None:
    """Let waiting requests be served between two steps of work on a large text. For small texts this never yields."""
    if any(_is_large(side) for side in sides if side):
        for _ in range(_LOOP_ITERATIONS_PER_REQUEST):
            await asyncio.sleep(0)


def _is_large(side: Text | Lines | str) -> bool:
    if isinstance(side, Text):
        return len(side.raw) > _LARGE
    if isinstance(side, str):
        return len(side) > _LARGE
    return len(side) > _SLICE


async def lines_of(text: Text) -> Lines:
    await yield_if_large(text)
    return text.lines


async def changes_between(old: Lines, new: Lines) -> list[Change]:
    if old is new:
        return []
    await yield_if_large(old, new)
    changes = quick_diff(old, new)
    if changes is None:
        ranges = await _diff_in_worker(old, new)
        changes = [Change(start, end, new[new_start : new_start + count]) for start, end, new_start, count in ranges]
    await yield_if_large(old, new)
    return changes


async def _diff_in_worker(old: Lines, new: Lines) -> list[tuple[int, int, int, int]]:
    """For each change: its start and end in `old`, and its start and number of lines in `new`."""
    async with _workers:
        # This is a process, because a thread would still hold the GIL.
        pipe = asyncio.subprocess.PIPE
        worker = await asyncio.create_subprocess_exec(sys.executable, "-Pm", __name__, stdin=pipe, stdout=pipe)
        assert worker.stdin
        try:
            with contextlib.suppress(ConnectionError):  # If the worker has died, its status is reported below.
                for side, lines in enumerate((old, new)):
                    for start in range(0, len(lines), _SLICE):
                        worker.stdin.write(pickle.dumps((side, "\n".join(lines[start : start + _SLICE]))))
                        await worker.stdin.drain()
            worker.stdin.close()
            reply, _ = await worker.communicate()
        finally:
            if worker.returncode is None:
                worker.kill()
    if worker.returncode:
        raise PillionError(f"the process that compares large files ended with status {worker.returncode}.")
    return list(pickle.loads(reply))


def _work() -> None:
    sides: tuple[Lines, Lines] = ([], [])
    with contextlib.suppress(EOFError):
        while True:
            side, text = pickle.load(sys.stdin.buffer)
            sides[side].extend(text.split("\n"))
    ranges = []
    shift = 0
    for change in diff(*sides):
        ranges.append((change.start, change.end, change.start + shift, len(change.lines)))
        shift += change.growth
    pickle.dump(ranges, sys.stdout.buffer)


if __name__ == "__main__":
    _work()
