"""Reports what became of each sandbox setting. `pillion.policy.sandbox` reads the settings themselves."""

from pillion.config.item import Item, LoadStatus
from pillion.policy.sandbox.settings import Entry, SandboxSettings
from pillion.policy.settings.effective import EffectiveSettings


def survey(book: EffectiveSettings) -> list[Item]:
    return [_item(entry, book) for entry in SandboxSettings(book).entries]


def _item(entry: Entry, effective: EffectiveSettings) -> Item:
    if entry.fault:
        if entry.counts:
            status = LoadStatus.LOADED
        elif entry.is_supported:
            status = LoadStatus.SKIPPED
        else:
            status = LoadStatus.UNSUPPORTED
        return Item("sandbox setting", entry.key, entry.where, status, entry.fault)
    value = str(entry.value).lower() if isinstance(entry.value, bool) else entry.value
    name = f"{entry.key}: {value}"
    if entry.counts:
        return Item("sandbox setting", name, entry.settings.origin)
    if any(settings is entry.settings for _, settings in effective.chosen):
        return Item("sandbox setting", name, entry.settings.origin, LoadStatus.UNTRUSTED)
    return Item("sandbox setting", name, entry.settings.origin, LoadStatus.HIDDEN, "--setting-sources leaves it out")
