"""The mode and the model, as an editor's menus show them."""

from acp import schema

_MODES = {
    "default": ("Ask first", "Asks before edits and commands"),
    "acceptEdits": ("Accept edits", "Edits without asking. Each hunk can be undone afterwards"),
    "plan": ("Plan", "Explores and plans, and changes nothing"),
    "auto": ("Auto", "Acts without asking, unless a safety check refuses"),
    "dontAsk": ("Never ask", "Refuses whatever the rules do not allow"),
    "bypassPermissions": ("Bypass permissions", "Runs everything that no rule denies"),
}
_BYPASS = "bypassPermissions"
_ALIASES = ("opus", "sonnet", "haiku")


class Selectors:
    def __init__(self, mode: str, model: str) -> None:
        self.mode = mode
        self.model = model
        self._may_bypass = mode == _BYPASS  # As in the terminal, it is never one slip of the hand away.
        self._first_model = model

    @property
    def offered_modes(self) -> list[str]:
        return [mode for mode in _MODES if mode != _BYPASS or self._may_bypass or self.mode == _BYPASS]

    def modes(self) -> schema.SessionModeState:
        modes = [schema.SessionMode(id=id, name=_MODES[id][0], description=_MODES[id][1]) for id in self.offered_modes]
        return schema.SessionModeState(current_mode_id=self.mode, available_modes=modes)

    def options(self) -> list[schema.SessionConfigOptionSelect | schema.SessionConfigOptionBoolean]:
        option, select = schema.SessionConfigSelectOption, schema.SessionConfigOptionSelect
        modes = [option(value=id, name=_MODES[id][0], description=_MODES[id][1]) for id in self.offered_modes]
        models = [option(value=name, name=name) for name in dict.fromkeys((self._first_model, self.model, *_ALIASES))]
        return [
            select(id="mode", name="Mode", category="mode", current_value=self.mode, options=modes),
            select(id="model", name="Model", category="model", current_value=self.model, options=models),
        ]
