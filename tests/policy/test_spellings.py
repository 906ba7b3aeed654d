import os
import unicodedata
from pathlib import Path

import pytest

from pillion.policy.paths import identity as module
from pillion.policy.paths.identity import real_path, respelled, spellings
from tests.kit.volume import folds_names

COMPOSED, DECOMPOSED = (unicodedata.normalize(form, "Café") for form in ("NFC", "NFD"))


def touch(path):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.touch()
    return path


@pytest.mark.parametrize(
    ("on_disk", "spelled"),
    [
        ("Projects/Shop/k.txt", "projects/SHOP/K.TXT"),
        (f"{COMPOSED}/k.txt", f"{DECOMPOSED.upper()}/k.txt"),
        (f"{DECOMPOSED}/k.txt", f"{COMPOSED}/k.txt"),
        ("Straße/k.txt", "STRASSE/k.txt"),
        ("secrets/k.txt", "\u017fecrets/\u212a.txt"),
        ("Документы/1", "ДОКУМЕНТЫ/1"),
        ("한글/1", unicodedata.normalize("NFD", "한글/1")),
    ],
)
def test_a_path_resolves_to_the_name_that_the_disk_uses(folding_folder, on_disk, spelled):
    file = touch(folding_folder / on_disk)
    assert real_path(folding_folder / spelled) == file


def test_the_part_of_a_path_that_does_not_exist_keeps_its_spelling(folding_folder):
    touch(folding_folder / "Shop/cart.py")
    assert real_path(folding_folder / "shop/New/File.py") == folding_folder / "Shop/New/File.py"


def test_a_link_and_its_target_are_both_given_the_disks_names(folding_folder):
    file = touch(folding_folder / "Shop/Secrets/k.txt")
    (link := folding_folder / "Shop/Config").symlink_to("../SHOP/secrets/K.txt")
    spelled = folding_folder / "shop/CONFIG"
    assert spellings(spelled) == [spelled, link, file]


def test_a_rename_that_changes_only_case_shows_at_once(folding_folder):
    old = touch(folding_folder / "button.js")
    assert real_path(folding_folder / "BUTTON.js") == old
    new = old.rename(folding_folder / "Button.js")
    assert (real_path(old), respelled(old)) == (new, new)


def test_respelling_does_not_follow_a_link_that_took_a_files_place(tmp_path):
    (link := tmp_path.resolve() / "cart.py").symlink_to(touch(tmp_path / "vault.txt"))
    assert respelled(link) == link


def test_a_volume_that_tells_spellings_apart_keeps_them_apart_and_is_never_listed(tmp_path, monkeypatch):
    if folds_names(tmp_path):
        pytest.skip("needs a volume that tells letter case apart")
    root = tmp_path.resolve()
    twins = [touch(root / "Twins" / name) for name in ("make", "MAKE", COMPOSED, DECOMPOSED)]
    assert [real_path(twin) for twin in twins] == twins

    file = touch(root / "Shop" / COMPOSED / "Cart.py")
    for lister in ("listdir", "scandir"):
        monkeypatch.delattr(os, lister)
    resolved = real_path(file), real_path(root / "shop/cart.py")
    monkeypatch.undo()
    assert resolved == (file, root / "shop/cart.py")


def test_links_resolve_as_the_system_resolves_them(tmp_path):
    touch(tmp_path / "a/b/c.txt")
    (tmp_path / "down").symlink_to("a/b")
    (tmp_path / "a/up").symlink_to("..")
    (tmp_path / "whole").symlink_to(tmp_path / "down")
    for name in ("down/../b/c.txt", "a/up/a/up/whole/c.txt", "missing/../down", "whole/..", "../" * 30):
        assert real_path(tmp_path / name) == Path(os.path.realpath(tmp_path / name))


def test_the_macs_data_volume_is_the_same_place_as_the_usual_path(tmp_path, monkeypatch):
    root = tmp_path.resolve()
    file, data_volume = touch(root / "k.txt"), root / "Data"
    firmlinked = data_volume / file.relative_to("/")
    firmlinked.parent.mkdir(parents=True)
    os.link(file, firmlinked)
    other = touch(firmlinked.with_name("only-here.txt"))
    monkeypatch.setattr(module, "_MAC_DATA_VOLUME", str(data_volume))
    assert (real_path(firmlinked), real_path(other)) == (file, other)
