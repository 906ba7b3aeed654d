"""File identity: the one name that the disk uses for a file, and the other names that lead to it.

A path can reach a file through symbolic links. On a volume that ignores letter case or Unicode form, as a Mac's does,
it can also be spelled in ways that no folder listing shows, and `os.path.realpath` leaves those as they are.
Workspaces, buffers, rules and reviews all compare paths as text, so each takes its paths from `real_path`.

Every call looks at the disk as it is now. Whether a folder ignores case is asked of that folder, because ext4 and WSL
decide it folder by folder. Only a folder that does is ever listed.
"""

import errno
import os
import string
import unicodedata
from collections.abc import Mapping
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

from pillion.errors import PillionError
from pillion.files import Stamp

_MAX_LINKS = 40
_LISTINGS_CACHED = 256
_SWAP_ASCII_CASE = str.maketrans(string.ascii_letters, string.ascii_letters.swapcase())
# macOS shows /Users and the like below this folder too. It joins the two with firmlinks, which `readlink` cannot see.
_MAC_DATA_VOLUME = "/System/Volumes/Data"


def spellings(path: Path) -> list[Path]:
    """Every name of `path`: first as written, then as each symlink on the way is reached, and last as the disk has it.

    The part of a path that does not exist keeps its spelling.
    """
    written = str(path)
    if "\0" in written:
        raise PillionError("a path cannot hold a NUL character.")
    found = [os.path.normpath("/" + written.lstrip("/"))]
    real = ""  # The part that is resolved so far. The root folder is the empty string.
    rest = list(reversed(path.parts[1:]))  # A stack of the segments that are still to be resolved.
    while rest:
        name = rest.pop()
        if name == "..":
            real = real.rpartition("/")[0]
            continue
        try:
            target = Path(os.readlink(f"{real}/{name}"))
        except OSError as error:
            exists = error.errno == errno.EINVAL  # The entry is there, but is not a symlink.
            real += "/" + (name_on_disk(real, name, may_be_link=False) if exists else name)
            continue
        except ValueError:
            raise PillionError("the path is not valid Unicode.") from None
        if len(found) > _MAX_LINKS:
            raise PillionError(f"cannot resolve {path}: its symbolic links form a loop.")
        found.append(os.path.normpath("/".join([real, name_on_disk(real, name), *reversed(rest)])))
        if target.is_absolute():
            real = ""
            rest += reversed(target.parts[1:])
        else:
            rest += reversed(target.parts)
    real = _without_firmlink(real) or "/"
    if real == written and len(found) == 1:
        return [path]
    return [Path(name) for name in dict.fromkeys(found) if name != real] + [Path(real)]


def real_path(path: Path) -> Path:
    """The name that the disk uses for the file at `path`."""
    return spellings(path)[-1]


def real_path_or_same(path: Path | str) -> Path:
    """Like `real_path`, but a path that cannot be resolved is returned as it is, since it leads to no other file."""
    try:
        return real_path(Path(path).absolute())
    except PillionError:
        return Path(path)


def respelled(path: Path) -> Path:
    """The current spelling of a path that was once real, after any rename that changed only case or Unicode form.

    A symlink that has since taken the file's place is not followed, because it leads to another file.
    """
    folder = real_path_or_same(path.parent)
    if folder != path.parent and folded(str(folder)) != folded(str(path.parent)):
        return path
    if not os.path.lexists(folder / path.name):
        return folder / path.name
    return folder / name_on_disk(str(folder).rstrip("/"), path.name)


def folded(name: str) -> str:
    """What all spellings of a name have in common: Unicode's canonical caseless form."""
    if name.isascii():
        return name.lower()
    return unicodedata.normalize("NFD", unicodedata.normalize("NFD", name).casefold())


def name_on_disk(folder: str, name: str, *, may_be_link: bool = True) -> str:
    """How `folder` lists the entry that `name` reaches. The entry must exist."""
    for other in _other_spellings(name):
        # `access` costs a third of `lexists`, but does not see a link whose target is missing.
        other_exists = os.path.lexists(f"{folder}/{other}") if may_be_link else os.access(f"{folder}/{other}", os.F_OK)
        if other_exists:
            try:
                return _listed_name(folder or "/", name)
            except OSError:  # The folder may be entered but not listed, or the entry has just gone.
                break
    return name


@lru_cache(maxsize=4096)
def _other_spellings(name: str) -> tuple[str, ...]:
    """Spellings to try. If none of them exists, the folder tells spellings apart, and so `name` is exact."""
    others = [name.translate(_SWAP_ASCII_CASE)]  # Volumes disagree on letters such as ß, and agree on these.
    if not name.isascii():
        others += [name.lower(), name.upper(), unicodedata.normalize("NFC", name), unicodedata.normalize("NFD", name)]
    return tuple(other for other in dict.fromkeys(others) if other != name)


@dataclass(frozen=True, slots=True)
class _Listing:
    stamp: Stamp
    names: frozenset[str]
    by_folded_name: Mapping[str, str]


_listings: dict[str, _Listing] = {}


def _listed_name(folder: str, name: str) -> str:
    listing = _listing_of(folder)
    if name in listing.names:
        return name
    if listed := listing.by_folded_name.get(folded(name)):
        return listed
    # The volume has rules of its own, such as Windows's short names or the characters that HFS+ skips.
    inode = os.lstat(os.path.join(folder, name)).st_ino
    with os.scandir(folder) as entries:
        return next((entry.name for entry in entries if entry.inode() == inode), name)


def _listing_of(folder: str) -> _Listing:
    """A folder's entries, cached until it changes. Otherwise a search would list a folder once for each file in it."""
    stamp = Stamp.of(os.stat(folder))
    listing = _listings.get(folder)
    if listing and listing.stamp.vouches_for(stamp):
        return listing
    if len(_listings) >= _LISTINGS_CACHED:
        _listings.clear()
    names = os.listdir(folder)
    listing = _Listing(stamp, frozenset(names), {folded(name): name for name in names})
    _listings[folder] = listing
    return listing


def _without_firmlink(real: str) -> str:
    """The usual name of a path below macOS's data volume, if both names lead to the same place."""
    if not real.startswith(f"{_MAC_DATA_VOLUME}/"):
        return real
    usual = real.removeprefix(_MAC_DATA_VOLUME)
    existing = usual
    while not os.path.lexists(_MAC_DATA_VOLUME + existing):
        existing = os.path.dirname(existing)
    try:
        is_same = os.path.samefile(existing, _MAC_DATA_VOLUME + existing)
    except OSError:
        return real
    return usual if is_same else real
