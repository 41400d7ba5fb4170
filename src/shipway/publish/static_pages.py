"""Edit the HTML pages of a static index. Whatever another tool wrote on a page stays, byte for byte."""

import html
import re
from collections.abc import Collection, Iterable, Mapping
from pathlib import Path

from shipway import files
from shipway.host.simple_index import parse_page

PAGE = "index.html"
_EMPTY_PAGE = """<!DOCTYPE html>
<html><head><meta charset="utf-8"><meta name="pypi:repository-version" content="1.0"><title>{}</title></head><body>
</body></html>
"""
_LINK = re.compile(rb"""(?is)<a\s((?:"[^"]*"|'[^']*'|[^'">])*)>(.*?</a\s*>)""")
_ATTRIBUTE = re.compile(rb"""\s*([^\s=]+)(\s*=\s*("[^"]*"|'[^']*'|\S*))?""")


def link(text: str, attributes: Mapping[str, str]) -> str:
    """Return an HTML link with those of the attributes that have a value."""
    stated = " ".join(f'{name}="{html.escape(value)}"' for name, value in attributes.items() if value)
    return f"<a {stated}>{html.escape(text)}</a>"


def has_base(page: Path) -> bool:
    """Return whether a page has a <base href>, against which pip resolves its relative links."""
    return page.is_file() and re.search(rb"(?i)<base\s[^>]*href", page.read_bytes()) is not None


def add_links(page: Path, links: Iterable[str], title: str = "") -> None:
    """Add links to the end of a page, atomically. A page that does not exist is created, with `title`."""
    content = page.read_bytes() if page.exists() else _EMPTY_PAGE.format(title).encode()
    end = found.start() if (found := re.search(rb"(?i)</body>", content)) else len(content)
    _save(page, content[:end] + "".join(f"{line}<br>\n" for line in links).encode() + content[end:])


def set_yanked(page: Path, file_names: Collection[str], reason: str | None) -> None:
    """Give the links to these files the attribute data-yanked (PEP 592), or remove it if `reason` is None."""
    # Character references read the same in every encoding that the page may have.
    mark = b"" if reason is None else f' data-yanked="{html.escape(reason)}"'.encode("ascii", "xmlcharrefreplace")
    wanted = {name.lower() for name in file_names}

    def marked(found: re.Match[bytes]) -> bytes:
        """Return a matched link with data-yanked set or removed, or unchanged if it leads to another file."""
        if wanted.isdisjoint(parse_page(found[0], page.resolve().as_uri(), str(page))):
            return found[0]
        others = (each[0] for each in _ATTRIBUTE.finditer(found[1]) if each[1].lower() != b"data-yanked")
        return b"<a " + b"".join(others) + mark + b">" + found[2]

    _save(page, _LINK.sub(marked, page.read_bytes()))


def _save(page: Path, content: bytes) -> None:
    with files.replacing(page) as partial:
        partial.write_bytes(content)
