"""`python -m pillion.agent.features.web.markdown URL CHARSET` turns the HTML on stdin into Markdown.

It runs as a separate program, since a large page takes seconds to convert and must not hold up the daemon.
"""

import contextlib
import re
import sys
import warnings
from urllib.parse import urljoin

from bs4 import BeautifulSoup
from markdownify import MarkdownConverter

_INVISIBLE = "title, script, style, template, svg, iframe, [hidden]"


def to_markdown(html: bytes, url: str, charset: str) -> str:
    """Convert a page, leaving out what a browser would not show and making its links absolute."""
    page = BeautifulSoup(html, "lxml", from_encoding=charset or None)
    title_tag = page.select_one("title:not(svg *)")
    title = title_tag.get_text(" ", strip=True) if title_tag else ""
    if base := page.select_one("base[href]"):
        url = _absolute(url, str(base["href"])) or url
    for tag in page.select(_INVISIBLE):
        tag.extract()
    for name in ("href", "src"):
        for tag in page.select(f"[{name}]"):
            tag[name] = _absolute(url, str(tag[name]))
    try:
        text = MarkdownConverter(heading_style="ATX", bullets="-", escape_underscores=False).convert_soup(page)
    except RecursionError:
        text = page.get_text("\n", strip=True)
    text = re.sub(r"\n{3,}", "\n\n", text).strip()
    return f"Title: {title}\n\n{text}" if title else text


def _absolute(url: str, link: str) -> str:
    """Resolve a link against the page's URL. The result is empty unless it is a web or mail address."""
    with contextlib.suppress(ValueError):
        absolute = urljoin(url, link.strip())
        if absolute.startswith(("http://", "https://", "mailto:")):
            return absolute
    return ""


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    sys.stdout.buffer.write(to_markdown(sys.stdin.buffer.read(), *sys.argv[1:]).encode(errors="replace"))
