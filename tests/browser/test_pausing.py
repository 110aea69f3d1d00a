"""Pausing, resuming and forking, in Chromium."""

import os
import signal

import pytest
from playwright.sync_api import expect

from portal.installation import Installation
from portal.services.stores import is_listening
from tests.support.accessibility import assert_accessible, keep_screenshots
from tests.support.chromium import sign_in
from tests.support.counter import COUNT, DELETED_FILE, counter
from tests.support.guest_postgres import start_postgres
from tests.support.waiting import eventually


@pytest.fixture
def each_page(browser, each_live):
    context = browser.new_context(base_url=each_live.url)
    sign_in(page := context.new_page(), each_live.sign_in_link())
    yield page
    context.close()


def test_a_server_vim_and_a_transaction_carry_on_after_a_pause_and_a_restart_of_the_daemon(
    each_live, each_page
):
    page, box = each_page, each_live.create("busy")
    box.exec(counter(), background=True)
    assert box.exec(COUNT).stdout == "1"
    psql = start_postgres(box)
    session = box.exec(psql, background=True, keep_stdin=True)
    session.send_input("CREATE TABLE t (n int); BEGIN; INSERT INTO t VALUES (42);\n")
    eventually(lambda: b"INSERT" in b"".join(event.data for event in session.output(follow=False)))

    page.goto(f"/w/main/sandboxes/{box.id}/terminal/")
    screen, state = page.locator(".screen"), page.locator("#sandbox-heading .state")
    expect(screen).to_contain_text("/workspace#")
    page.keyboard.type("vim note\n")
    expect(screen).to_contain_text('"note" [New]')
    page.keyboard.type("iunsaved")
    expect(screen).to_contain_text("unsaved")

    page.get_by_role("button", name="Pause busy").click()
    expect(state).to_have_text("Paused")
    expect(page.locator("#notices")).to_contain_text("of saved memory")
    assert not box.exists("note")
    keep_screenshots(page, "paused")
    os.kill(daemon := each_live.service(" serve "), signal.SIGKILL)
    eventually(lambda: each_live.service(" serve ") != daemon)
    eventually(lambda: is_listening(Installation(each_live.data).host.socket))
    page.get_by_role("button", name="Resume busy").click()
    expect(state).to_have_text("Running")

    screen.click()
    page.keyboard.type(" text")
    # When keys arrive while vim is being resized, it may hold them until the next key. End changes nothing.
    eventually(lambda: page.keyboard.press("End") or "unsaved text" in screen.text_content())
    page.keyboard.press("Escape")
    page.keyboard.type(":wq\n")
    eventually(lambda: box.exists("note"))
    assert box.exec(f"cat note; {COUNT}").stdout == "unsaved text\n2"
    rows = f"{psql} --command='SELECT n FROM t'"
    assert box.exec(rows).stdout == ""
    session.send_input("COMMIT;\n", end=True)
    assert (session.wait().exit_code, box.exec(rows).stdout) == (0, "42\n")


def test_a_page_opened_while_paused_wakes_nothing_and_gets_its_terminal_back(page, live):
    box = live.create("dozing", start_on_connect=True)
    box.exec(counter(DELETED_FILE), background=True)
    page.goto(f"/w/main/sandboxes/{box.id}/terminal/")
    screen = page.locator(".screen")
    expect(screen).to_contain_text("/workspace#")
    page.keyboard.type(f"{COUNT}; echo -$((6 * 7))\n")
    expect(screen).to_contain_text("1-42")

    box.pause()
    page.reload()

    expect(page.get_by_text("Your terminals are paused")).to_be_visible()
    expect(page.locator("#memory-note")).to_contain_text("python3 (process")
    assert_accessible(page)
    keep_screenshots(page, "frozen")
    box.refresh()
    assert box.state == "paused"
    box.resume()
    expect(screen).to_contain_text("1-42")


def test_a_terminal_that_lost_its_connection_in_a_pause_does_not_wait_for_its_next_try(page, live):
    box, sockets = live.create(), []
    page.route_web_socket(
        "**/api/v1/stream*", lambda socket: sockets.append((socket, socket.connect_to_server()))
    )
    page.goto(f"/w/main/sandboxes/{box.id}/terminal/")
    screen = page.locator(".screen")
    expect(screen).to_contain_text("/workspace#")
    box.pause()
    expect(page.locator("#sandbox-heading .state")).to_have_text("Paused")

    page.evaluate("() => { retryDelay = () => 3_600_000; }")
    for side in sockets[0]:
        side.close()
    page.keyboard.type("echo -$((6 * 7))\n")
    box.resume()

    expect(screen).to_contain_text("-42")


def test_forks_are_listed_with_their_parent_and_say_where_they_came_from(page, live):
    box = live.create("origin")
    page.goto(f"/w/main/sandboxes/{box.id}/forks/")
    page.get_by_label("Number of forks").fill("2")
    page.get_by_label("Name").fill("attempt")
    page.get_by_role("button", name="Fork", exact=True).click()

    expect(page.locator("tbody .state")).to_have_text(["Running", "Running"])
    assert_accessible(page)
    keep_screenshots(page, "forks")
    page.get_by_role("link", name="attempt-2").click()
    expect(page.locator("#traits")).to_contain_text("Fork of origin")
