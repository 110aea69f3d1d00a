"""The Operations pages, in Chromium."""

from playwright.sync_api import expect

from tests.support.accessibility import assert_accessible


def test_the_operator_drains_a_host_and_gets_the_command_for_another(page):
    page.goto("/operations/")
    row = page.get_by_role("row").filter(has_text="local")

    row.get_by_role("button", name="Drain").click()
    expect(row).to_contain_text("Draining")
    row.get_by_role("button", name="Resume").click()
    expect(row).to_contain_text("Healthy")

    page.get_by_label("The host's name").fill("worker-1")
    page.get_by_role("button", name="Get its command").click()
    expect(page.locator("#new-host")).to_contain_text("--join")
    assert_accessible(page)
