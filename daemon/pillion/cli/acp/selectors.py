"""The mode and the model, as an editor's menus show them."""

from acp import schema

# The name and the description of each permission mode.
_MODES = {
    "default": ("Ask first", "Asks before edits and commands"),
    "acceptEdits": ("Accept edits", "Edits without asking. Each hunk can be undone afterwards"),
    "plan": ("Plan", "Explores and plans, and changes nothing"),
    "auto": ("Auto", "Acts without asking, unless a safety check refuses"),
    "dontAsk": ("Never ask", "Refuses whatever the rules do not allow"),
    "bypassPermissions": ("Bypass permissions", "Runs everything that no rule denies"),
}
_BYPASS = "bypassPermissions"
_MODEL_ALIASES = ("opus", "sonnet", "haiku")


class Selectors:
    """A session's present mode and model, and the others that the editor may offer."""

    def __init__(self, mode: str, model: str) -> None:
        self.mode = mode
        self.model = model
        self._began_in_bypass = mode == _BYPASS
        self._first_model = model

    @property
    def offered_modes(self) -> list[str]:
        # As in the terminal, a slip of the hand must not turn the permission checks off.
        offers_bypass = self._began_in_bypass or self.mode == _BYPASS
        return [mode for mode in _MODES if mode != _BYPASS or offers_bypass]

    def modes(self) -> schema.SessionModeState:
        modes = []
        for mode in self.offered_modes:
            name, description = _MODES[mode]
            modes.append(schema.SessionMode(id=mode, name=name, description=description))
        return schema.SessionModeState(current_mode_id=self.mode, available_modes=modes)

    def options(self) -> list[schema.SessionConfigOptionSelect | schema.SessionConfigOptionBoolean]:
        modes = []
        for mode in self.offered_modes:
            name, description = _MODES[mode]
            modes.append(schema.SessionConfigSelectOption(value=mode, name=name, description=description))
        model_names = dict.fromkeys([self._first_model, self.model, *_MODEL_ALIASES])
        models = [schema.SessionConfigSelectOption(value=name, name=name) for name in model_names]
        return [
            schema.SessionConfigOptionSelect(
                id="mode", name="Mode", category="mode", current_value=self.mode, options=modes
            ),
            schema.SessionConfigOptionSelect(
                id="model", name="Model", category="model", current_value=self.model, options=models
            ),
        ]
