"""The `autoMode` settings. A repository's never count, even once it is trusted."""

from dataclasses import dataclass

from pillion.errors import PillionError
from pillion.policy.settings.effective import EffectiveSettings

_GUIDANCE = {
    "environment": "The user describes their surroundings so:",
    "allow": "The user also allows:",
    "soft_deny": "The user also wants these blocked, unless they ask for one:",
    "hard_deny": "The user wants these blocked, whatever else is said:",
}


@dataclass(frozen=True, slots=True)
class AutoSettings:
    model: str = ""
    timeout: float = 60.0  # Seconds, for both stages.
    guidance: tuple[str, ...] = ()


def disabled_by(book: EffectiveSettings) -> str | None:
    """The file that forbids auto mode, if one does."""
    at_top = (one.origin for _, one in book.loaded if one.values.get("disableAutoMode") in (True, "disable"))
    return book.restriction("disableAutoMode") or next(at_top, None)


def auto_settings(book: EffectiveSettings) -> AutoSettings:
    model, timeout, guidance = "", AutoSettings().timeout, []
    for settings in reversed([settings for layer, settings in book.chosen if not layer.is_repositorys]):
        if not isinstance(given := settings.values.get("autoMode", {}), dict):
            raise PillionError(f"{settings.where('autoMode')}: `autoMode` must be an object")
        for key, value in given.items():
            if key == "model" and isinstance(value, str):
                model = value
            elif key == "timeout" and isinstance(value, int | float) and value > 0:
                timeout = value
            elif key in _GUIDANCE and isinstance(value, list) and all(isinstance(one, str) for one in value):
                lines = [f"- {one}" for one in value if one != "$defaults"]
                guidance += ["\n".join([_GUIDANCE[key], *lines])] * bool(lines)
            elif key in ("model", "timeout", *_GUIDANCE):
                wanted = {"model": "a name", "timeout": "a number of seconds"}.get(key, "a list of sentences")
                raise PillionError(f"{settings.where('autoMode', key)}: `{key}` must be {wanted}")
    return AutoSettings(model, timeout, tuple(guidance))
