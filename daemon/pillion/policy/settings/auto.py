"""The `autoMode` settings. Those in a repository never count, even once it is trusted."""

from dataclasses import dataclass

from pillion.errors import PillionError
from pillion.policy.settings.effective import EffectiveSettings

# Each list of sentences in the settings, and the heading that it gets in the classifier's prompt.
_GUIDANCE = {
    "environment": "The user describes their surroundings so:",
    "allow": "The user also allows:",
    "soft_deny": "The user also wants these blocked, unless they ask for one:",
    "hard_deny": "The user wants these blocked, whatever else is said:",
}


@dataclass(frozen=True, slots=True)
class AutoSettings:
    """The configuration of the classifier that answers permission questions in auto mode."""

    model: str = ""
    timeout: float = 60.0  # Seconds, for both of the classifier's stages together.
    guidance: tuple[str, ...] = ()


def disabled_by(book: EffectiveSettings) -> str | None:
    """The file that forbids auto mode, if one does. The setting may be under `permissions` or at the top level."""
    if origin := book.restriction("disableAutoMode"):
        return origin
    for _, settings in book.loaded:
        if settings.values.get("disableAutoMode") in (True, "disable"):
            return settings.origin
    return None


def auto_settings(book: EffectiveSettings) -> AutoSettings:
    """Merge the layers' `autoMode` objects. The highest layer's model and timeout win, and guidance adds up."""
    model = ""
    timeout = AutoSettings().timeout
    guidance = []
    for layer, settings in reversed(book.chosen):
        if layer.is_repositorys:
            continue
        auto_mode = settings.values.get("autoMode", {})
        if not isinstance(auto_mode, dict):
            raise PillionError(f"{settings.where('autoMode')}: `autoMode` must be an object")
        for key, value in auto_mode.items():
            if key == "model" and isinstance(value, str):
                model = value
            elif key == "timeout" and isinstance(value, int | float) and value > 0:
                timeout = value
            elif key in _GUIDANCE and isinstance(value, list) and all(isinstance(item, str) for item in value):
                lines = [f"- {sentence}" for sentence in value if sentence != "$defaults"]
                if lines:
                    guidance.append("\n".join([_GUIDANCE[key], *lines]))
            elif key in ("model", "timeout", *_GUIDANCE):
                expected = {"model": "a name", "timeout": "a number of seconds"}.get(key, "a list of sentences")
                raise PillionError(f"{settings.where('autoMode', key)}: `{key}` must be {expected}")
    return AutoSettings(model, timeout, tuple(guidance))
