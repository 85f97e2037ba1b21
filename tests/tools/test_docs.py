"""Every relative link in the README and the docs leads to a file, and to a heading in it."""

import re
from urllib.parse import unquote, urlsplit

import pytest
from markdown_it import MarkdownIt

from harness import ROOT

README = ROOT / "README.md"
PAGES = sorted((ROOT / "docs").rglob("*.md"))


def tokens(page):
    return MarkdownIt().enable("table").parse(page.read_text())


def anchors(page):
    """Returns the anchors that GitHub makes of the page's headings."""
    blocks = tokens(page)
    titles = [
        "".join(part.content for part in blocks[index + 1].children)
        for index, block in enumerate(blocks)
        if block.type == "heading_open"
    ]
    return {re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in titles}


def relative_links(page):
    """Yields the file and the anchor of each link and image."""
    for block in tokens(page):
        for part in block.children or ():
            address = part.attrGet("href") or part.attrGet("src")
            if address and not (url := urlsplit(address)).scheme:
                yield (page.parent / unquote(url.path or page.name)).resolve(), url.fragment


def broken_links(page):
    return [
        (file.name, anchor)
        for file, anchor in relative_links(page)
        if not file.exists() or (anchor and anchor not in anchors(file))
    ]


@pytest.mark.parametrize("page", [README, *PAGES], ids=lambda page: page.name)
def test_every_relative_link_resolves(page):
    assert broken_links(page) == []


def test_the_readme_links_to_every_page():
    linked = {file for file, _ in relative_links(README)}
    assert {page.resolve() for page in PAGES} <= linked


def test_a_missing_file_or_heading_is_found(tmp_path):
    page = tmp_path / "page.md"
    page.write_text(
        "# Run `plan`, once\n\n[a](#run-plan-once) [b](page.md#gone) ![c](gone.svg)\n\n"
        "```sh\n# gone\n```\n"
    )
    assert broken_links(page) == [("page.md", "gone"), ("gone.svg", "")]
