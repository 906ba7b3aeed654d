"""How a client wants its turns to run, and the part of that which stays with the session."""

import json
import os
import re
from collections.abc import Mapping
from pathlib import Path

from pydantic import BaseModel, ConfigDict, PositiveFloat, PositiveInt

from pillion.errors import PillionError
from pillion.policy.calls import Mode
from pillion.policy.sandbox.settings import lasting_sandbox
from pillion.policy.settings.files import Settings, SettingsFiles
from pillion.policy.settings.scope import Scope

_SOURCES = ("user", "project", "local")


class Options(BaseModel):
    """A client's options for its turns. Most stand for the command-line flag of the same name."""

    model_config = ConfigDict(extra="forbid", frozen=True, defer_build=True)

    model: str | None = None
    fallback_model: str | None = None
    mode: Mode | None = None
    allowed_tools: list[str] | None = None
    disallowed_tools: list[str] | None = None
    tools: list[str] | None = None
    settings: list[str] | None = None
    setting_sources: list[str] | None = None
    add_dirs: list[str] | None = None
    mcp_config: list[str] | None = None  # It can hold secrets, so it is never stored.
    strict_mcp_config: bool = False
    append_system_prompt: str | None = None
    max_turns: PositiveInt | None = None
    max_budget_usd: PositiveFloat | None = None
    max_tokens: PositiveInt | None = None  # For a whole turn, sent and received, with its subagents'.
    unattended: bool = False

    def check(self, cwd: Path) -> None:
        """Raise PillionError for a mistyped option, which could otherwise be a rule that silently does not hold."""
        for name in ("allowed_tools", "disallowed_tools", "tools", "append_system_prompt", "model", "fallback_model"):
            if re.search("[\ud800-\udfff]", json.dumps(getattr(self, name), ensure_ascii=False)):
                raise PillionError(f"the option {name} is not valid UTF-8.")
        for rule in (*(self.allowed_tools or ()), *(self.disallowed_tools or ())):
            if "(" in rule and rule.rfind(")") < rule.rfind("("):
                raise PillionError(f"the rule {rule!r} has no closing parenthesis.")
        for folder in self.add_dirs or ():
            if not os.path.isdir(cwd / folder):
                raise PillionError(f"--add-dir: {folder} is not a folder.")
        for source in re.findall(r"[^\s,]+", " ".join(self.setting_sources or ())):
            if source not in _SOURCES:
                raise PillionError(f"--setting-sources: {source} is not one of {', '.join(_SOURCES)}.")
        for value in self.settings or ():
            _limits_in(value, cwd)

    def lasting(self, earlier: "Options", cwd: Path) -> "Options":
        """The options that a session stores, given those that it stored `earlier`.

        They are the denials, which add up, and the options that shaped the model's cached prefix. No grant is stored.
        """
        limits = [_limits_in(value, cwd) for value in self.settings or ()]
        return Options(
            tools=earlier.tools,
            append_system_prompt=earlier.append_system_prompt,
            disallowed_tools=_merged(earlier.disallowed_tools, self.disallowed_tools),
            settings=_merged(earlier.settings, limits),
        )

    def scope(self, lasting: "Options", cwd: Path, environment: Mapping[str, str]) -> Scope:
        """The scope whose rules apply to a client with these options, in a session that has stored `lasting`."""
        flags = [f"--disallowedTools={value}" for value in lasting.disallowed_tools or ()]
        flags += [f"--settings={value}" for value in _merged(lasting.settings, self.settings)]
        return Scope.of(cwd, environment, flags)


def _merged(*lists: list[str] | None) -> list[str]:
    """The items of all the lists in order, each once."""
    items: list[str] = []
    for values in lists:
        items += values or []
    return list(dict.fromkeys(items))


def _limits_in(value: str, cwd: Path) -> str:
    """The restrictions in a `--settings` value, as inline settings of their own. The rest may hold secrets."""
    settings: Settings | None
    if value.lstrip().startswith("{"):
        settings = Settings.parse("the --settings flag", value.encode(errors="replace"))
        anchor = cwd
    else:
        settings = SettingsFiles().load(cwd / value)
        anchor = (cwd / value).parent
    if settings is None and not os.path.exists(cwd / value):
        raise PillionError(f"--settings: {value} does not exist.")
    permissions = settings.values.get("permissions") if settings else None

    def rules(kind: str) -> list[str]:
        listed = permissions.get(kind, ()) if isinstance(permissions, dict) else ()
        return [_anchored(rule, anchor) for rule in listed if isinstance(rule, str)]

    return json.dumps({"permissions": {"deny": rules("deny"), "ask": rules("ask")}} | lasting_sandbox(settings))


def _anchored(rule: str, folder: Path) -> str:
    """Make a rule such as `Read(/x)`, which is relative to the folder of its settings, absolute: `Read(//folder/x)`."""
    return re.sub(r"^(Read|Edit)\(/(?!/)", lambda found: f"{found[1]}(/{folder}/", rule)
