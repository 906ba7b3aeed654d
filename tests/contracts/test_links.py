"""The links in our Markdown files, and the pages that the source code names."""

import os
import re
import subprocess
from collections import Counter
from functools import cache
from pathlib import Path
from urllib.parse import unquote, urlsplit

from markdown_it import MarkdownIt

from tests.kit.programs import CHECKOUT

INDEX = CHECKOUT / "docs/README.md"
_PARSER = MarkdownIt("commonmark").enable("table")
_PAGE_NAME = re.compile(r"\bdocs/[\w/-]+\.md(?:#[\w-]+)?")


def tracked(*patterns):
    listing = subprocess.check_output(["git", "ls-files", "-z", "--", *patterns], cwd=CHECKOUT, text=True)
    return [CHECKOUT / name for name in listing.split("\0") if name]


@cache
def tokens_of(page):
    return _PARSER.parse(page.read_text("utf-8"))


def anchors_in(page):
    """The anchors that GitHub gives a page's headings. A repeated heading gets a number."""
    tokens = tokens_of(page)
    anchors, seen = set(), Counter()
    for index, token in enumerate(tokens):
        if token.type == "heading_open":
            title = "".join(piece.content for piece in tokens[index + 1].children)
            slug = re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-")
            anchors.add(f"{slug}-{seen[slug]}" if seen[slug] else slug)
            seen[slug] += 1
    return anchors


def relative_links_in(page):
    pieces = [piece for token in tokens_of(page) for piece in token.children or ()]
    links = [piece.attrGet("href") or piece.attrGet("src") for piece in pieces]
    return [link for link in links if link and not urlsplit(link).scheme]


def target_of(link, page):
    path = unquote(urlsplit(link).path)
    return Path(os.path.normpath(page.parent / path)) if path else page


def is_broken(link, page):
    target, anchor = target_of(link, page), unquote(urlsplit(link).fragment)
    if not target.exists():
        return True
    return bool(anchor) and (target.suffix != ".md" or anchor not in anchors_in(target))


def test_every_relative_link_leads_to_a_file_and_a_heading():
    links = [(page, link) for page in tracked("*.md") for link in relative_links_in(page)]
    assert links
    assert [f"{page.relative_to(CHECKOUT)}: {link}" for page, link in links if is_broken(link, page)] == []


def test_every_page_and_image_can_be_reached_from_the_index():
    manual = set(tracked("docs"))
    reached, unread = {INDEX}, [INDEX]
    while unread:
        page = unread.pop()
        found = {target_of(link, page) for link in relative_links_in(page)} & (manual - reached)
        reached |= found
        unread += [file for file in found if file.suffix == ".md"]
    assert reached == manual


def test_every_page_that_the_source_names_exists():
    # The tests are left out, because they make up projects that have a docs folder of their own.
    files = tracked(":!tests", ":!docs", ":!*.md")
    names = [(file, name) for file in files for name in _PAGE_NAME.findall(file.read_text("utf-8", "replace"))]
    assert names
    top_level_page = CHECKOUT / "README.md"
    assert [f"{file.relative_to(CHECKOUT)}: {name}" for file, name in names if is_broken(name, top_level_page)] == []


def test_broken_links_are_told_from_good_ones(tmp_path):
    (tmp_path / "other.md").write_text("# The `--json` flag, again\n\n## Keys\n\n## Keys\n")
    page = tmp_path / "page.md"
    page.write_text(
        "# Top\n\n"
        "[good](#top) [good](other.md#the---json-flag-again) [good](other.md#keys-1) [web](https://example.org/x)\n"
        "[bad](#keys) ![bad](gone.png) `[code](gone.md)`\n\n"
        "| Table |\n|---|\n| [bad](other.md#keys-2) |\n"
    )
    broken = [link for link in relative_links_in(page) if is_broken(link, page)]
    assert broken == ["#keys", "gone.png", "other.md#keys-2"]
