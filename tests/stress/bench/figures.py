import inspect
import statistics
import time

missed = []


async def medians(rounds, *actions):
    """Each action's median time. They take turns, so that a busy moment weighs on all alike."""
    times = [[] for _ in actions]
    for _ in range(rounds):
        for action, taken in zip(actions, times, strict=True):
            began = time.perf_counter()
            result = action()
            if inspect.isawaitable(result):
                result = await result
            taken.append(result if isinstance(result, float) else time.perf_counter() - began)
    return [statistics.median(taken) for taken in times]


def report(what, figure, target, detail=""):
    verdict = "" if target is None else f"{'met' if figure <= target else 'MISSED':6} (at most {target})"
    missed.extend([what] * verdict.startswith("MISSED"))
    print(f"{what:56} {figure:8.3f}  {verdict:22} {detail}", flush=True)


def report_ratio(what, ours, theirs, target):
    report(what, ours / theirs, target, f"{ours * 1000:.2f} ms / {theirs * 1000:.2f} ms")
