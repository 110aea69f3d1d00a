"""Passkeys, with Chromium's virtual authenticator, and a workspace that requires a second factor."""

from playwright.sync_api import expect

from tests.support.accessibility import assert_accessible, keep_screenshots
from tests.support.chromium import sign_in

AUTHENTICATOR = {
    "protocol": "ctap2",
    "transport": "internal",
    "hasResidentKey": True,
    "hasUserVerification": True,
    "isUserVerified": True,
}


def look(page, name):
    page.wait_for_load_state()
    assert_accessible(page)
    keep_screenshots(page, name)


def press(page, name, role="button"):
    with page.expect_navigation():
        page.get_by_role(role, name=name).click()


def test_a_passkey_signs_in_by_itself_and_meets_the_two_factor_rule(open_page, live):
    live.manage("add-member", email := "keyholder@example.com", "--role=owner", "--workspace=vault")
    page = open_page(None)
    devtools = page.context.new_cdp_session(page)
    devtools.send("WebAuthn.enable")
    devtools.send("WebAuthn.addVirtualAuthenticator", {"options": AUTHENTICATOR})
    # A passkey belongs to a host name, and not to an address.
    site = live.url.replace("127.0.0.1", "localhost")
    sign_in(page, live.sign_in_link(email).replace(live.url, site))

    page.goto(f"{site}/account/")
    press(page, "Add a passkey", "link")
    look(page, "mfa_add_webauthn")
    page.get_by_label("Name").fill("Laptop")
    press(page, "Add the passkey")
    page.goto(f"{site}/account/")
    expect(page.locator("#passkeys")).to_contain_text("Laptop")
    press(page, "Sign out")
    press(page, "Sign in with a passkey")

    page.goto(f"{site}/w/vault/workspace/settings/")
    page.get_by_role("radio", name="passkey.").last.check()
    press(page, "Save")
    assert live.query("SELECT sign_in_rule FROM workspaces_workspace WHERE name = 'vault'") == [
        ("two-factor",)
    ]
    assert page.goto(f"{site}/w/vault/sandboxes/").status == 200

    page.goto(f"{site}/account/passkeys/confirm/")
    look(page, "mfa_reauthenticate_webauthn")
    press(page, "Use a passkey")
    page.goto(f"{site}/account/")
    press(page, "Remove Laptop", "link")
    look(page, "mfa_remove_webauthn")
    press(page, "Remove")

    assert page.goto(f"{site}/w/vault/sandboxes/").status == 403
    expect(page.locator("main")).to_contain_text("second factor")
    look(page, "sign_in_rule")
    assert "vault" in live.manage("lift-sign-in-rule", "vault")
    assert page.goto(f"{site}/w/vault/sandboxes/").status == 200
