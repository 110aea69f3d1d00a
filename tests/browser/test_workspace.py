"""Members, the audit log and webhooks, in Chromium."""

from urllib.parse import quote

from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey
from cryptography.hazmat.primitives.serialization import Encoding, PublicFormat
from playwright.sync_api import expect

from sandglass import Sandbox
from tests.support.accessibility import assert_accessible, keep_screenshots
from tests.support.chromium import sign_in
from tests.support.live import PASSWORD

MARKUP = "<img src=x onerror=alert(1)><u id=pwned>\"'"


def role_of(page, email):
    return page.get_by_role("combobox", name=f"Role of {email}")


def test_invite_change_a_role_and_remove(open_page, page):
    page.goto("/w/main/workspace/")
    page.get_by_label("Invite people").fill('Email\n"New, Colleague" <New@example.com>')
    page.get_by_role("button", name="Make invitation links").click()
    expect(page.locator("#invitations")).to_contain_text("new@example.com")
    assert_accessible(page)

    guest = open_page(None, ignoring="Error Code 404")
    guest.goto(page.locator("#invited .copy code").inner_text())
    guest.get_by_label("Choose a password").fill(PASSWORD)
    guest.keyboard.press("Enter")
    expect(guest.get_by_role("heading", level=1)).to_have_text("Sandboxes")

    role_of(page, "owner@localhost").select_option("member")
    page.get_by_label("Save the role of owner@localhost").click()
    expect(page.locator("#toasts")).to_contain_text("last owner")
    page.reload()
    expect(role_of(page, "owner@localhost")).to_have_value("owner")

    # The arrow keys pass through other roles, and save none. The audit log below shows that.
    save = page.get_by_label("Save the role of new@example.com")
    expect(save).to_be_hidden()
    for key, role in (
        ("ArrowUp", "developer"),
        ("ArrowUp", "admin"),
        ("ArrowUp", "owner"),
        ("ArrowDown", "admin"),
    ):
        role_of(page, "new@example.com").press(key)
        expect(role_of(page, "new@example.com")).to_have_value(role)
    expect(guest.locator("#sidebar summary")).to_contain_text("Member")
    save.click()
    expect(guest.get_by_role("link", name="New sandbox")).to_be_visible()
    expect(guest.locator("#sidebar summary")).to_contain_text("Admin")
    expect(guest.locator("#sidebar").get_by_role("link", name="Drives")).to_be_visible()

    page.get_by_label("Remove new@example.com").click()
    page.get_by_role("dialog").get_by_role("button", name="Remove").click()
    expect(guest.get_by_role("heading", level=1)).to_have_text("Not found")

    page.get_by_role("link", name="Audit log").click()
    page.get_by_label("Subject").fill("new@")
    page.get_by_label("Topic").select_option("member")
    expect(page.locator("tbody .sentence")).to_have_text(
        [
            "Removed new@example.com, who had the admin role.",
            "Changed the role of new@example.com from member to admin.",
            "Joined the workspace with the member role, invited by owner@localhost.",
        ]
    )


def test_add_a_webhook_and_see_a_test_delivered(page, receiver):
    page.goto("/w/main/workspace/webhooks/")
    page.get_by_label("URL").fill(receiver.url)
    page.get_by_role("button", name="Add webhook").click()
    expect(page.locator(".copy code")).to_contain_text("whsec_")
    assert_accessible(page)

    page.get_by_role("link", name=receiver.url).click()
    page.get_by_role("button", name="Send a test").click()
    page.get_by_text("Delivered").click()
    assert_accessible(page)
    page.get_by_label("Delete").click()
    page.get_by_role("dialog").get_by_role("button", name="Delete").click()
    expect(page.get_by_text("No webhooks")).to_be_visible()


def test_markup_is_text_on_every_page(page, live):
    client = live.new_workspace("marked")
    client.create_token(MARKUP)
    key = Ed25519PrivateKey.generate().public_key().public_bytes(Encoding.OpenSSH, PublicFormat.OpenSSH)
    client.add_ssh_key(f"{key.decode()} {MARKUP}")
    webhook = client.add_webhook("http://127.0.0.1:9/")
    live.manage("credit", "grant", "marked", "1", f"--reference={MARKUP}", f"--reason={MARKUP}")
    login = live.api.post("/logins", json={"machine": MARKUP}).json()

    with Sandbox.create(client=client, name="box", size="1vcpu-2gb", labels={"team": MARKUP}) as box:
        box.upload(MARKUP, MARKUP)
        box.exec(["sh", "-c", 'git init -q; echo "$0"; sleep 1', MARKUP])
        box.stop()
        box.start()
        tabs = ["commands/", "files/", f"files/?path={quote(MARKUP)}", "changes/", "activity/"]
        paths = [
            *(f"sandboxes/box/{tab}" for tab in tabs),
            *(f"billing/{tab}" for tab in ("", "usage/", "ledger/", "credit/", "totals/?by=label")),
            *(f"workspace/{tab}" for tab in ("audit/", f"webhooks/{webhook.id}/")),
            f"sandboxes/{quote(MARKUP)}/",
        ]
        for path in [
            *(f"/w/marked/{path}" for path in paths),
            "/account/tokens/",
            "/account/ssh-keys/",
            "/operations/credit/",
            "/operations/log/",
        ]:
            page.goto(path)
            expect(page.locator(".screen" if "commands" in path else "main")).to_contain_text("<u id=pwned>")
            expect(page.locator("#pwned, img[src=x]")).to_have_count(0)

    page.goto("/w/marked/workspace/audit/?action=file")
    expect(page.locator(".sentence")).to_contain_text([f"Viewed /workspace/{MARKUP} in box.", "Uploaded"])

    page.goto("/cli")
    page.get_by_label("The code").fill(login["code"])
    page.keyboard.press("Enter")
    expect(page.get_by_role("main")).to_contain_text(MARKUP)
    assert_accessible(page)
    client.remove_ssh_key(client.ssh_keys()[-1].id)


def test_long_names_and_addresses_do_not_widen_a_page(open_page, live):
    name, email = "w" * 63, f"{'e' * 64}@{'d' * 63}.example.com"
    link = live.manage("add-member", email, "--role=owner", f"--workspace={name}").split()[-1]
    page = open_page(None)

    def check(label):
        assert_accessible(page)
        keep_screenshots(page, f"long-{label}")

    page.goto(link)
    check("sign-in-link")
    sign_in(page, link)

    page.goto(f"/w/{name}/workspace/")
    page.get_by_label("Invite people").fill(f"{'i' * 64}@{'d' * 63}.example.com {email}\n{'x' * 100}")
    page.get_by_role("button", name="Make invitation links").click()
    expect(page.locator("#invitations")).to_be_visible()
    invitation = page.locator("#invited .copy code").inner_text()
    role_of(page, email).select_option("admin")
    check("members")

    page.goto("/account/tokens/")
    page.get_by_label("Name", exact=True).fill("t" * 100)
    page.get_by_label("Agent").check()
    page.get_by_role("button", name="Create token").click()
    expect(page.locator(".highlighted")).to_be_visible()
    check("tokens")

    for label, path in {
        "audit": f"/w/{name}/workspace/audit/",
        "account": "/account/",
        "join": invitation,
    }.items():
        page.goto(path)
        check(label)
