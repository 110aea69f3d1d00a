"""The pages about sandboxes, in Chromium."""

import re
import subprocess

from playwright.sync_api import expect

from tests.support.accessibility import assert_accessible, keep_screenshots
from tests.support.waiting import eventually

SUMMARY = re.compile(r"/new-sandbox/summary")


def test_create_watch_stop_and_delete(page, live):
    expect(page.get_by_text("No sandboxes yet")).to_be_visible()
    page.get_by_role("link", name="New sandbox").click()
    page.get_by_label("Name").fill("watched")
    page.get_by_role("radio", name="1 vCPU").check()
    page.get_by_role("radio", name="30m").check()
    expect(page.locator("#summary")).to_contain_text("create --name watched --size 1vcpu-2gb --ttl 30m")
    page.get_by_role("button", name="Create sandbox").click()
    state = page.locator("#sandbox-heading .state")
    expect(state).to_have_text("Running")
    page.get_by_role("link", name="Commands").click()

    line = r"printf '<b>first</b> \342\202'; read; printf '\254 last\n'; exit 3"
    cli = live.spawn("sandboxes", "exec", "watched", "--", line, stdin=subprocess.PIPE)
    screen = page.locator("command-output")
    expect(screen).to_contain_text("<b>first</b>")
    cli.communicate(b"\n")
    expect(screen).to_contain_text("<b>first</b> € last")
    expect(page.locator("#viewer-heading")).to_contain_text("Exit 3")
    assert_accessible(page)

    page.get_by_role("button", name="Stop watched").click()
    expect(state).to_have_text("Stopped")
    page.reload()
    expect(screen).to_contain_text("€ last")

    page.get_by_role("button", name="Delete watched").click()
    expect(page.get_by_role("dialog")).to_contain_text("gone for good")
    page.get_by_role("dialog").get_by_role("button", name="Delete").click()
    expect(state).to_have_text("Deleted")


def test_the_list_follows_the_cli_and_keeps_what_was_typed_and_ticked(page, live):
    for name in ("alpha-1", "alpha-2", "beta"):
        live.create(name)
    rows = page.locator("tbody tr")
    expect(rows).to_have_count(3)

    page.get_by_label("Search").fill("alpha")
    expect(rows).to_have_count(2)
    page.get_by_label("Select all").check()
    live.json("sandboxes", "stop", "alpha-1")
    expect(rows.filter(has_text="alpha-1")).to_contain_text("Stopped")
    expect(page.get_by_label("Search")).to_have_value("alpha")

    page.get_by_role("button", name="Delete selected").click()
    expect(page.get_by_role("dialog")).to_contain_text("Delete alpha-2 and alpha-1?")
    page.get_by_role("dialog").get_by_role("button", name="Delete").click()
    expect(page.get_by_text("No sandbox matches")).to_be_visible()
    page.reload()
    expect(page.get_by_label("Search")).to_have_value("alpha")
    assert [sandbox["name"] for sandbox in live.json("sandboxes", "list")["sandboxes"]] == ["beta"]


def test_ticking_a_box_moves_no_row_and_select_all_follows_the_rows(page, live):
    live.create("first")
    page.set_viewport_size({"width": 390, "height": 800})
    row, select_all = page.get_by_role("row", name="first"), page.get_by_label("Select all")
    # Its height may change by itself, as the time that is left wraps.
    top = row.bounding_box()["y"]

    page.get_by_label("Select first").check()
    assert row.bounding_box()["y"] == top
    expect(select_all).to_be_checked()
    assert_accessible(page)
    keep_screenshots(page, "selection")

    live.create("second")
    expect(select_all).not_to_be_checked()
    select_all.check()
    page.get_by_role("button", name="Stop selected").click()
    expect(row).to_contain_text("Stopped")
    expect(page.locator("table :checked")).to_have_count(0)


def hold_next(page, pattern):
    """Keeps one request waiting, as a slow network would. What it returns waits for that request."""
    held = []
    page.route(pattern, lambda route: route.continue_() if held else held.append(route))

    def arrived():
        # Playwright hands over routes only while it is being called.
        eventually(lambda: page.wait_for_timeout(10) or held)
        return held[0]

    return arrived


def test_the_summary_follows_what_is_chosen_while_it_loads(page):
    page.goto("/w/main/new-sandbox/")
    summary = hold_next(page, SUMMARY)
    page.get_by_label("Name").fill("slow")
    loading = summary()

    page.get_by_role("radio", name="1 vCPU").check()
    # Longer than the pause after which the form asks for a summary.
    page.wait_for_timeout(400)
    loading.continue_()

    expect(page.locator("#summary")).to_contain_text("create --name slow --size 1vcpu-2gb")


def test_a_refused_order_keeps_the_form_and_a_late_summary_disturbs_nothing(page, live):
    live.create("taken")
    page.goto("/w/main/new-sandbox/")

    def order(name):
        summary = hold_next(page, SUMMARY)
        page.get_by_label("Name").fill(name)
        loading = summary()
        page.get_by_role("button", name="Create sandbox").click()
        return loading

    def deliver(route):
        with page.expect_request_finished(lambda request: request == route.request):
            route.continue_()

    page.get_by_label("Disk").fill("33")
    expect(page.locator("#summary")).to_contain_text("--disk 33")
    late = order("taken")
    expect(page.get_by_role("alert")).to_contain_text("already a sandbox named taken")
    deliver(late)
    expect(page.get_by_label("Disk")).to_have_value("33")

    next_page = hold_next(page, "**/sandboxes/*/**")
    late = order("free")
    leaving = next_page()
    deliver(late)
    leaving.continue_()
    expect(page.locator("#sandbox-heading")).to_contain_text("free")


def test_a_member_runs_and_cancels_a_command_and_sees_no_money(open_page, live):
    live.create("shared")
    live.manage("add-member", "member@example.com")
    page = open_page("member@example.com")
    expect(page.locator("body")).not_to_contain_text("$")
    page.goto("/w/main/sandboxes/shared/commands/")

    page.get_by_role("textbox", name="Command").fill("echo $((6 * 7)); sleep 300")
    page.keyboard.press("Enter")
    expect(page.locator("command-output")).to_contain_text("42")
    page.get_by_role("button", name="Cancel").click()

    expect(page.locator("#viewer-heading")).to_contain_text("Killed")
    expect(page.get_by_role("button", name="Stop")).to_have_count(0)
    assert page.goto("/w/main/billing/").status == 403
    expect(page.locator("main")).to_contain_text("owner, admin or finance role")
