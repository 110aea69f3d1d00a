"""What holds for every page: its links resolve, and each of its code blocks is of a kind that is tested."""

import json
import re
from functools import cache
from pathlib import Path
from urllib.parse import unquote, urlsplit

import pytest

from tests.docs.manual import LANGUAGES, ROOT, Page, all_pages

COMMAND = re.compile(
    r"^\s*(\$ |(sandglass|sandglass-server|sudo|curl|ssh|pipx?|git) |scripts/|\.venv/)", re.M
)

every_page = pytest.mark.parametrize("page", all_pages(), ids=str)


def followed_pages():
    """The names that tests in this folder give to `follows`."""
    sources = "".join(path.read_text() for path in Path(__file__).parent.glob("test_*.py"))
    return set(re.findall(r'^@follows\("(.+)"\)$', sources, re.MULTILINE))


@cache
def anchors_of(path):
    return Page(path).anchors


@every_page
def test_each_code_block_is_fenced_with_a_known_language(page):
    for block in page.blocks:
        place = f"{page}:{block.line}"
        assert block.language in LANGUAGES, f"{place} needs a fence with one of these languages: {LANGUAGES}"
        if block.language == "json":
            json.loads(block.text)
        if block.language == "text":
            assert not COMMAND.search(block.text), f"{place} has a command, so make it `sh` or `console`."


@every_page
def test_a_page_with_examples_has_a_test_that_runs_them(page):
    assert not page.examples or page.name in followed_pages(), f'Add a test with @follows("{page}").'


@every_page
def test_each_relative_link_and_anchor_resolves(page):
    broken = []
    for link in page.links:
        parts = urlsplit(link)
        if parts.scheme:
            continue

        target = (page.path.parent / unquote(parts.path)).resolve() if parts.path else page.path.resolve()
        if not target.exists() or (parts.fragment and unquote(parts.fragment) not in anchors_of(target)):
            broken.append(link)
    assert not broken


def test_the_readme_links_to_every_page():
    linked = {urlsplit(link).path for link in Page("README.md").links}
    assert {str(path.relative_to(ROOT)) for path in ROOT.glob("docs/*.md")} <= linked
