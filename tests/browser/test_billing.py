"""The Billing pages, in Chromium, with the demo's three months."""

import csv

from playwright.sync_api import expect


def test_finance_follows_a_month_to_its_rows_and_sets_a_budget(open_page, live):
    live.ensure_demo()
    live.manage("add-member", "books@example.com", "--role=finance", "--workspace=demo")
    page = open_page("books@example.com")
    expect(page.locator("#demo")).to_be_visible()

    page.get_by_role("textbox", name="Monthly budget").fill("40")
    page.get_by_role("button", name="Set", exact=True).dblclick(delay=100)
    expect(page.get_by_text("of $40.00 is spent")).to_be_visible()
    expect(page.get_by_role("textbox", name="Monthly budget")).to_have_value("40.00")
    page.get_by_role("button", name="Remove the budget").click()
    page.get_by_role("dialog").get_by_role("button", name="Remove").click()
    expect(page.get_by_role("textbox", name="Monthly budget")).to_have_value("")

    page.get_by_role("navigation", name="Month").get_by_role("link").first.click()
    spent = page.locator("#spent").inner_text()
    page.locator("#breakdowns").get_by_role("link", name="project=payments").click()
    expect(page.locator("tbody tr").first).to_contain_text("project=payments")
    with page.expect_download() as download:
        page.get_by_role("button", name="Export").click()
    with download.value.path().open(encoding="utf-8-sig") as file:
        assert {row["label:project"] for row in csv.DictReader(file)} == {"payments"}

    page.get_by_role("link", name="Statements").click()
    page.locator("tbody tr").nth(1).get_by_role("link").first.click()
    expect(page.locator("#charged")).to_have_text(spent)
