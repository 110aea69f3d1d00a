"""Signing in, and the Account page, in Chromium."""

from playwright.sync_api import expect

from tests.support.accessibility import assert_accessible


def test_a_link_works_once_and_leads_to_a_password_and_a_token(open_page, live):
    link = live.manage("add-member", "finance@example.com", "--role=finance").split()[-1]
    page = open_page(None)
    page.goto(link)
    expect(page.get_by_role("heading", level=1)).to_have_text("Billing")
    assert_accessible(page)

    page.goto("/account/password/set/")
    for box in page.locator("input[type=password]").all():
        box.fill("correct horse battery")
    page.keyboard.press("Enter")
    expect(page.get_by_role("status")).to_contain_text("Password successfully set")
    page.get_by_role("button", name="Sign out").click()
    assert page.goto(link).status == 404

    page.goto("/account/")
    assert_accessible(page)
    page.get_by_label("Email").fill("Finance@example.com")
    page.get_by_label("Password").fill("correct horse battery")
    page.keyboard.press("Enter")
    page.get_by_label("The token's name").fill("<i>laptop</i>")
    page.get_by_role("button", name="New token").click()
    environment = live.environment | {"SANDGLASS_TOKEN": page.locator("#tokens .copy code").inner_text()}
    assert b"finance@example.com" in live.cli("whoami", env=environment).stdout
    assert_accessible(page)

    page.get_by_role("row", name="<i>laptop</i>").get_by_role("button", name="Revoke").click()
    page.get_by_role("dialog").get_by_role("button", name="Revoke").click()
    expect(page.get_by_text("No tokens")).to_be_visible()
    assert b"revoked" in live.cli("whoami", env=environment).stderr
