"""Chromium, signed in to a live installation. Any error in a page's console fails the test."""

import re

import pytest
from playwright.sync_api import expect, sync_playwright

from tests.support.chromium import launch_chromium, sign_in

expect.set_options(timeout=30_000)


@pytest.fixture(scope="module")
def browser():
    with sync_playwright() as playwright:
        yield launch_chromium(playwright)


@pytest.fixture
def open_page(browser, live):
    contexts, errors = [], []

    def on_console(message, ignoring):
        # A refusal is shown on the page, and Chromium logs its status too.
        if message.type == "error" and not re.search(
            f"responded with a status of 4|{ignoring}", message.text
        ):
            errors.append(message.text)

    def open_page(email="owner@localhost", ignoring="^$"):
        contexts.append(context := browser.new_context(base_url=live.url))
        page = context.new_page()
        page.on("console", lambda message: on_console(message, ignoring))
        page.on("pageerror", errors.append)
        if email:
            sign_in(page, live.planted_sign_in_link(email))
        return page

    yield open_page
    for context in contexts:
        context.close()
    assert not errors


@pytest.fixture(scope="session")
def owners_cookies():
    return []


@pytest.fixture
def page(open_page, owners_cookies):
    """The owner's, who signs in only once."""
    if owners_cookies:
        page = open_page(None)
        page.context.add_cookies(owners_cookies)
    else:
        page = open_page()
        owners_cookies += page.context.cookies()
    page.goto("/w/main/")
    return page
