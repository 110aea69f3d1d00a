"""Signing in, and the Account page, in Chromium."""

from playwright.sync_api import expect

from tests.support.accessibility import assert_accessible
from tests.support.chromium import sign_in, turn_on_two_factor
from tests.support.live import Browser


def test_a_link_works_once_and_leads_to_a_password_and_a_token(open_page, live):
    link = live.manage("add-member", "finance@example.com", "--role=finance").split()[-1]
    page = open_page(None)
    # As a chat program would, to preview it.
    Browser(live.url).get(link)
    sign_in(page, link)
    expect(page.get_by_role("heading", level=1)).to_have_text("Billing")
    expect(page.get_by_role("status")).to_contain_text("Set a password")

    page.goto("/account/password/set/")
    for box in page.locator("input[type=password]").all():
        box.fill("correct horse battery")
    page.keyboard.press("Enter")
    expect(page.get_by_role("status")).to_contain_text("Password successfully set")
    page.get_by_role("button", name="Sign out").click()
    assert page.goto(link).status == 404

    page.goto("/account/tokens/")
    page.get_by_label("Email").fill("Finance@example.com")
    page.get_by_label("Password").fill("correct horse battery")
    page.keyboard.press("Enter")
    page.get_by_label("Name", exact=True).fill("<i>laptop</i>")
    page.get_by_role("button", name="Create token").click()
    environment = live.environment | {
        "SANDGLASS_TOKEN": page.locator("#tokens .highlighted .copy code").inner_text()
    }
    assert b"finance@example.com" in live.cli("whoami", env=environment).stdout
    assert_accessible(page)

    page.get_by_role("row", name="<i>laptop</i>").get_by_role("button", name="Revoke").click()
    page.get_by_role("dialog").get_by_role("button", name="Revoke").click()
    expect(page.get_by_text("No tokens")).to_be_visible()
    assert b"revoked" in live.cli("whoami", env=environment).stderr


def test_two_factor_guards_every_way_in_until_the_operator_recovers_the_account(open_page, live):
    live.manage("add-member", email := "careful@example.com")
    page = open_page(email)
    page.goto("/account/")
    page.get_by_role("link", name="Turn on").click()
    turn_on_two_factor(page)
    codes = page.get_by_label("Unused codes").inner_text().split()

    second = open_page(email)
    second.get_by_label("Code").fill("000000")
    second.keyboard.press("Enter")
    expect(second.get_by_text("Incorrect code")).to_be_visible()
    second.get_by_label("Code").fill(codes[0])
    second.keyboard.press("Enter")
    expect(second.get_by_role("heading", level=1)).to_have_text("Sandboxes")

    link = live.manage("recover-account", email).split()[-1]
    expect(second.get_by_role("heading", level=1)).to_have_text("Sign in")
    sign_in(second, link)
    expect(second.get_by_role("heading", level=1)).to_have_text("Sandboxes")


def test_the_apis_reference_is_served_from_here_alone(open_page, live):
    page, requests = open_page(None), []
    page.on("request", lambda request: requests.append(request.url))

    page.goto("/api/v1/docs")

    expect(page.get_by_text("Create a sandbox, and wait until it runs")).to_be_visible()
    assert all(url.startswith((live.url, "data:")) for url in requests)
