"""How a session was asked to run. Unlike its environment, this is stored."""

from pathlib import Path

from pydantic import BaseModel, ConfigDict, PositiveFloat, PositiveInt

from pillion.policy.calls import Mode
from pillion.policy.scope import Scope


class Options(BaseModel):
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
    append_system_prompt: str | None = None
    max_turns: PositiveInt | None = None
    max_budget_usd: PositiveFloat | None = None
    unattended: bool = False

    def resumed_with(self, new: "Options") -> "Options":
        """Denials add up, and what shaped the cached prefix stays. Grants and limits are the new client's."""
        kept = {
            "tools": self.tools,
            "append_system_prompt": self.append_system_prompt,
            "disallowed_tools": list(dict.fromkeys([*(self.disallowed_tools or ()), *(new.disallowed_tools or ())])),
            "settings": list(dict.fromkeys([*(self.settings or ()), *(new.settings or ())])),
        }
        return new.model_copy(update=kept)

    def scope(self, cwd: Path, environment: dict[str, str]) -> Scope:
        flags = [f"--disallowedTools={value}" for value in self.disallowed_tools or ()]
        return Scope.of(cwd, environment, flags + [f"--settings={value}" for value in self.settings or ()])
