"""The rows around the prompt: what the agent is doing, what it will be given, and what it has used."""

import time
from typing import Any

from pillion.cli.tui import paint
from pillion.cli.tui.hunks import Line
from pillion.client.channel import Event, Live
from pillion.client.connection import Route
from pillion.client.events import is_reply

_SPINNER = "⠋⠙⠹⠸⠼⠴⠦⠧⠇⠏"
_INPUT = ("input_tokens", "cache_read_input_tokens", "cache_creation_input_tokens")
_MODES = {
    "default": ("dim", "asks first"),
    "acceptEdits": ("green", "accepts edits"),
    "plan": ("cyan", "plan mode"),
    "auto": ("magenta", "auto mode"),
    "dontAsk": ("yellow", "never asks"),
    "bypassPermissions": ("bold red", "bypasses permissions"),
}
_CYCLE = ("default", "acceptEdits", "plan")
_NEARLY_FULL_PERCENT = 80


def _short(number: int) -> str:
    if number < 1000:
        return str(number)
    return f"{number / 1e3:.1f}k" if number < 999_950 else f"{number / 1e6:.1f}M"


class Status:
    def __init__(self, session: dict[str, Any], *, is_whole: bool = True) -> None:
        self.mode: str = session["mode"]
        self.model: str = session["model"]
        self.live: Live = {"state": "idle", "text": "", "selection": None, "questions": []}
        self._opened_at: int = session["seq"]
        # Shift+Tab returns to a mode that a flag chose, and never leads into one.
        self._cycle = _CYCLE if self.mode in _CYCLE else (*_CYCLE, self.mode)
        self._at_least = "" if is_whole else "≥"
        self._tokens = 0
        self._cost = 0.0
        self._context = 0
        self._began: float | None = None
        self._tools: dict[str, str] = {}

    @property
    def is_busy(self) -> bool:
        return bool(self.live["state"] != "idle")

    def next_mode(self) -> str:
        return self._cycle[(self._cycle.index(self.mode) + 1) % len(self._cycle) if self.mode in self._cycle else 0]

    def take(self, event: Event) -> None:
        if event["type"] in ("prompt", "message"):
            self._began = self._began or event["at"]
        if is_reply(event):
            tokens = sum(event["usage"].get(name) or 0 for name in (*_INPUT, "output_tokens"))
            self._tokens += tokens
            self._cost += event["cost_usd"] or 0
            self._context = round(100 * tokens / event["context_window"]) if event["context_window"] else 0
        elif event["type"] == "usage":
            self._tokens += sum(event["usage"].values())
            self._cost += event["cost_usd"] or 0
        elif event["type"] == "tool_start":
            self._tools[event["id"]] = f"{event['name']} {event['subject']}"
        elif event["type"] == "tool_result":
            self._tools.pop(event["id"], None)
        elif event["type"] == "settings" and event["seq"] > self._opened_at:
            self.mode, self.model = event["mode"], event["model"]
        elif event["type"] == "turn_end":
            self._began = None
            self._tools.clear()

    def spinner(self, width: int) -> str:
        now = time.time()
        minutes, seconds = divmod(max(int(now - (self._began or now)), 0), 60)
        elapsed = f"{minutes}m {seconds:02}s" if minutes else f"{seconds}s"
        doing = ", ".join(self._tools.values()) or ("Writing" if self.live["text"] else "Thinking")
        doing = next(iter(self.live.get("hooks", ())), doing)
        after = f"  {elapsed} · esc interrupts"
        start = paint.clipped(
            [("cyan", _SPINNER[int(now * 10) % len(_SPINNER)]), ("", f" {doing}")], width - len(after)
        )
        return start + paint.clipped([("dim", after)], width)

    def chip(self, width: int) -> list[str]:
        if not (selection := self.live["selection"]):
            return []
        if selection.get("withheld"):
            return [paint.clipped([("yellow", f"  ⊘ Selection withheld: {selection['name']}")], width)]
        first, last = selection["lines"]
        lines = f"line {first}" if first == last else f"lines {first}-{last}"
        return [paint.clipped([("cyan", f"  ≡ {selection['name']}, {lines}")], width)]

    def footer(self, width: int) -> str:
        if trouble := Route.current.trouble:
            return paint.clipped([("bold yellow", f"  {trouble[0].upper()}{trouble[1:]}")], width)
        style, mode = _MODES.get(self.mode, ("", self.mode))
        parts: Line = [("dim", self.model.removeprefix("claude-"))]
        parts += [("cyan", f"on {Route.current.host}")] if Route.current.host else []
        if self._tokens:
            parts.append(("dim", f"{self._at_least}{_short(self._tokens)} tokens"))
            if self._cost:
                parts.append(("dim", f"{self._at_least}${self._cost:.{2 if self._cost >= 0.01 else 4}f}"))
            parts.append(("yellow" if self._context >= _NEARLY_FULL_PERCENT else "dim", f"{self._context}% context"))
        else:
            parts.append(("dim", "shift+tab changes mode"))
        while len(parts) > 1 and 2 + len(mode) + sum(len(text) + 3 for _, text in parts) > width:
            del parts[0 if self._tokens else -1]
        return paint.clipped([(style, f"  {mode}"), *(one for part in parts for one in (("dim", " · "), part))], width)
