"""The sandbox's settings."""

from pillion.config.item import Item, Standing
from pillion.policy.sandbox.settings import Confinement, Entry
from pillion.policy.settings.effective import Rulebook


def survey(book: Rulebook) -> list[Item]:
    return [_item(entry, book) for entry in Confinement(book).entries]


def _item(entry: Entry, book: Rulebook) -> Item:
    if entry.fault:
        standing = Standing.SKIPPED if entry.is_supported else Standing.UNSUPPORTED
        return Item(
            "sandbox setting", entry.key, entry.where, Standing.LOADED if entry.counts else standing, entry.fault
        )
    name = f"{entry.key}: {str(entry.value).lower() if isinstance(entry.value, bool) else entry.value}"
    if entry.counts:
        return Item("sandbox setting", name, entry.settings.origin)
    if any(settings is entry.settings for _, settings in book.chosen):
        return Item("sandbox setting", name, entry.settings.origin, Standing.UNTRUSTED)
    return Item("sandbox setting", name, entry.settings.origin, Standing.HIDDEN, "--setting-sources leaves it out")
