import asyncio
import inspect
import time

PATIENCE = 30


async def until(condition, *, explain=None, patience=PATIENCE):
    """The condition's value, once it is true."""
    deadline = time.monotonic() + patience
    while True:
        try:
            value = condition()
            if inspect.isawaitable(value):
                value = await value
        except FileNotFoundError:  # Editors move a file aside for a moment when they save it.
            value = None
        if value:
            return value
        if time.monotonic() > deadline:
            seen = explain() if explain else inspect.getsource(condition).strip()
            raise AssertionError(f"never happened: {await seen if inspect.isawaitable(seen) else seen}")
        await asyncio.sleep(0.01)
