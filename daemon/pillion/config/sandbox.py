"""The sandbox's settings."""

from pillion.config.item import Item, LoadStatus
from pillion.policy.sandbox.settings import Entry, SandboxSettings
from pillion.policy.settings.effective import EffectiveSettings


def survey(book: EffectiveSettings) -> list[Item]:
    return [_item(entry, book) for entry in SandboxSettings(book).entries]


def _item(entry: Entry, book: EffectiveSettings) -> Item:
    if entry.fault:
        standing = LoadStatus.SKIPPED if entry.is_supported else LoadStatus.UNSUPPORTED
        return Item(
            "sandbox setting", entry.key, entry.where, LoadStatus.LOADED if entry.counts else standing, entry.fault
        )
    name = f"{entry.key}: {str(entry.value).lower() if isinstance(entry.value, bool) else entry.value}"
    if entry.counts:
        return Item("sandbox setting", name, entry.settings.origin)
    if any(settings is entry.settings for _, settings in book.chosen):
        return Item("sandbox setting", name, entry.settings.origin, LoadStatus.UNTRUSTED)
    return Item("sandbox setting", name, entry.settings.origin, LoadStatus.HIDDEN, "--setting-sources leaves it out")
