"""The rows above the prompt for the task list, subagents at work, schedules and a worktree."""

from pillion.cli.tui import paint
from pillion.cli.tui.hunks import Line
from pillion.client.channel import Live
from pillion.output import clock

_MARKS = {"completed": ("green", "✓"), "in_progress": ("cyan", "▸"), "pending": ("dim", "○")}
_MAX_TASKS = 6
_MAX_AGENTS = 4


def rows(live: Live, width: int) -> list[str]:
    lines = [*_tasks(live), *_agents(live), *_standing(live)]
    return [*(paint.clipped(line, width) for line in lines), ""] if lines else []


def _tasks(live: Live) -> list[Line]:
    tasks = live.get("tasks", [])
    if not (left := [task for task in tasks if task["status"] != "completed"]):
        return []
    shown = tasks if len(tasks) <= _MAX_TASKS else sorted(left, key=lambda task: task["status"])[:_MAX_TASKS]
    lines: list[Line] = [[("bold", "  Tasks"), ("dim", f"  {len(tasks) - len(left)} of {len(tasks)} done")]]
    for task in shown:
        style, mark = _MARKS[task["status"]]
        owner = f" · {task['owner']}" if task["owner"] not in (None, "lead") else ""
        waits = f" · after {', '.join(task['blocked_by'])}" if task["blocked_by"] else ""
        text = task["active_form"] if task["status"] == "in_progress" else ""
        subject = ("dim" if task["status"] == "completed" else "", text or task["subject"])
        lines.append([(style, f"  {mark} "), ("dim", f"{task['id']} "), subject, ("dim", owner + waits)])
    return lines


def _agents(live: Live) -> list[Line]:
    agents = live.get("agents", [])
    lines: list[Line] = [
        [
            ("magenta", "  ◆ "),
            ("bold", one["name"]),
            ("", f" {one['description']}"),
            ("dim", f" · {one['doing']}" * bool(one["doing"])),
        ]
        for one in agents[:_MAX_AGENTS]
    ]
    more = f"and {len(agents) - _MAX_AGENTS} more · " * (len(agents) > _MAX_AGENTS)
    if agents and (more or live["state"] == "idle"):
        lines.append([("dim", f"    {more}{'esc stops them · ' * (live['state'] == 'idle')}/agents lists all")])
    return lines


def _standing(live: Live) -> list[Line]:
    lines: list[Line] = [
        [("cyan", "  ⑂ "), ("dim", f"in the worktree {name}")] for name in [live.get("worktree")] if name
    ]
    for one in live.get("schedules", [])[:_MAX_AGENTS]:
        when = f"{one['when'] if one['is_recurring'] else 'once'} · next {clock(one['due'])} · /loop stop {one['id']}"
        lines.append([("cyan", "  ↻ "), ("dim", f"{when} · "), ("", " ".join(one["prompt"][:200].split()))])
    return lines
