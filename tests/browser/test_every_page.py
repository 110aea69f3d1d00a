"""Every page, empty and full, passes axe in both themes and widths with nothing in its console."""

import io
import re
import subprocess
from datetime import UTC, datetime, timedelta
from urllib.parse import urlsplit

import pytest
from django.urls import resolve, reverse
from playwright.sync_api import expect

from common.mail import compose
from sandglass import Drive, Image, ImageJob, Sandbox, Task
from tests.browser.forms.recipes import RECIPES
from tests.support.accessibility import assert_accessible, keep_screenshots
from tests.support.chromium import turn_on_two_factor
from tests.support.images import busybox
from tests.support.live import PASSWORD
from tests.support.routes import PAGES, page_patterns

# They answer with a download, a document for programs or a redirect.
NOT_PAGES = """
    healthz readyz prometheus client_package api:api-root api:openapi-json home workspace_home mfa_index
    openid_connect_login openid_connect_callback mfa_download_recovery_codes
    command_output download patch task_log task_patch export export_audit statement_pdf editor_folder editor_file
    image_job_log mfa_list_webauthn mfa_login_webauthn check_preview_name preview_sign_in
"""
SIGNED_OUT = """
    account_login account_signup account_inactive account_reset_password account_reset_password_done
    account_reset_password_from_key account_reset_password_from_key_done sign_in_link invitation api_docs
"""
WITH_SECOND_FACTOR = """
    account_set_password account_change_password account_reauthenticate mfa_activate_totp mfa_authenticate
    mfa_reauthenticate mfa_view_recovery_codes mfa_generate_recovery_codes mfa_deactivate_totp
"""
# test_passkeys.py and test_team.py check these, as they come to them.
ELSEWHERE = " mfa_add_webauthn mfa_reauthenticate_webauthn mfa_remove_webauthn shared_terminal"
OF_BILLING = "billing budgets credit ledger prices statements statement totals usage"

DRAWN_BY_SCRIPT = {
    "terminal": ".xterm-rows, .empty:visible",
    "command": ".xterm-rows",
    "image_job": ".xterm-rows",
    "editor": "#file-tree li",
    "api_docs": ".opblock",
}

# As long as they can be, and with no place to break a line. No page may scroll sideways for them.
LONG_NAME = "w" * 63
LONG_LABELS = {"m" * 63: "W" * 100}
LONG_EMAIL = f"{'m' * 64}@{'w' * 63}.example.com"

BLANKS = page_patterns()
FORMS_WITH_FIELDS = """() =>
    [...document.querySelectorAll("form[method=post]:has(.field)")].map(form => form.getAttribute("id") ?? "")
"""
HAS_A_RECIPE = re.compile("|".join(re.sub(r"\{\w+\}", ".+", recipe.form) for recipe in RECIPES))
# A new page falls among these, and so is checked without being listed.
ORDINARY = [
    rule.route
    for rule in PAGES
    if rule.method == "GET"
    and rule.route not in (NOT_PAGES + SIGNED_OUT + WITH_SECOND_FACTOR + ELSEWHERE).split()
]


def check(page, name):
    page.wait_for_load_state()
    assert_accessible(page)
    assert [form for form in page.evaluate(FORMS_WITH_FIELDS) if not HAS_A_RECIPE.fullmatch(form)] == []
    keep_screenshots(page, name)


def visit(page, name, label="", /, *, status=200, **values):
    path = reverse(name, kwargs={blank: values[blank] for blank in BLANKS[name]})
    assert page.goto(path).status == status, path
    assert resolve(urlsplit(page.url).path).url_name == name
    if drawn := DRAWN_BY_SCRIPT.get(name):
        expect(page.locator(drawn).first).to_be_visible()
    check(page, f"{name}{label}")


@pytest.fixture
def full(live, project, receiver, tmp_path):
    """What fills the routes' blanks, in a workspace that has some of everything."""
    client = live.new_workspace(LONG_NAME)
    options = {"client": client, "size": "1vcpu-2gb"}
    client.add_repository(project.url, token=project.token, writable=True)
    client.invite(f"i{LONG_EMAIL[1:]}")
    client.create_token("W" * 100, scope="agent", spend_cap="20")
    live.manage("add-member", LONG_EMAIL, "--role=developer", f"--workspace={LONG_NAME}")
    client.set_limits(LONG_EMAIL, max_running=3, monthly_spend="50")
    client.create_service_account(LONG_NAME, role="developer")
    client.set_budget("20", label="=".join(*LONG_LABELS.items()))
    client.set_secret(
        "W" * 128, "a long value", hosts=[f"{LONG_NAME}.{LONG_NAME}.test"], attachable_by=[LONG_EMAIL]
    )
    client.set_secret("PLAIN", "value")
    client.create_preset(
        LONG_NAME,
        description="W" * 100,
        repo=project.url,
        labels=LONG_LABELS,
        env={"KEY": "value"},
        on_start="npm run dev",
    )
    subprocess.run(
        ["ssh-keygen", "-qN", "", "-t", "ed25519", "-C", "laptop", "-f", tmp_path / "key"], check=True
    )
    key = client.add_ssh_key((tmp_path / "key.pub").read_text())
    webhook, drive = client.add_webhook(receiver.url), Drive.get_or_create(LONG_NAME, client=client)

    task = Task.create(
        project.url, "sed -i s/-/+/ calc.py; echo Mended", prompt="Mend add", name="m" * 63, **options
    )
    Sandbox.create(name="nightly-index", persistent=True, labels=LONG_LABELS, **options).stop()
    box = Sandbox.create(
        name=LONG_NAME,
        repo=project.url,
        mounts={"/root/.cache": LONG_NAME},
        labels={"project": "storefront", **LONG_LABELS},
        allow=[f"{LONG_NAME}.{LONG_NAME}.test"],
        secrets=["W" * 128, "PLAIN"],
        **options,
    )
    box.expose(3000, expires="1h")
    box.expose(8000, public=True, keep_host=True)
    box.exec("sed -i s/-/+/ calc.py; getent hosts example.com")
    command = box.exec("git log --stat; ls -l")
    box.save_snapshot(LONG_NAME)
    client.add_registry(f"{LONG_NAME}.{LONG_NAME}.test")
    Image.load(io.BytesIO(busybox().archive()), name=LONG_NAME, client=client)
    Image.build(dockerfile=f"FROM {LONG_NAME}\nRUN ls -l /bin/s*", name="tools", **options)
    task.wait()

    yield {
        "sandbox": box.id,
        "command": command.id,
        "drive": drive.id,
        "task": task.id,
        "job": ImageJob.list(client=client)[0].id,
        "preset": LONG_NAME,
        "secret_name": "W" * 128,
        "host": "local",
        "webhook": webhook.id,
    }
    client.remove_ssh_key(key.id)


def test_with_some_of_everything(page, live, full):
    live.ensure_demo()
    month = f"{datetime.now(UTC).replace(day=1) - timedelta(days=1):%Y-%m}"

    for name in ORDINARY:
        workspace = "demo" if name in OF_BILLING.split() else LONG_NAME
        visit(page, name, workspace=workspace, name=LONG_NAME, month=month, **full)
    for name in ("billing", "budgets", "usage", "ledger"):
        visit(page, name, "-long", workspace=LONG_NAME)
    page.goto(reverse("totals", args=[LONG_NAME]) + "?by=label")
    expect(page.locator("main")).to_contain_text("W" * 100)
    check(page, "totals-by-label")


@pytest.mark.thorough
def test_with_nothing_yet(open_page, live):
    live.manage("add-member", "newcomer@example.com", "--role=owner", "--workspace=empty")
    page = open_page("newcomer@example.com")

    for name in ORDINARY:
        if set(BLANKS[name]) <= {"workspace"} and not name.startswith("operations"):
            visit(page, name, "-empty", workspace="empty")

    sandbox = Sandbox.create(client=live.new_workspace("empty"), name="fresh", size="1vcpu-2gb")
    for label in ("-empty", "-stopped"):
        for name in ("commands", "files", "changes", "metrics", "network", "ports", "terminal", "editor"):
            visit(page, name, label, workspace="empty", sandbox=sandbox.id)
        sandbox.stop()


def test_signed_out(open_page, live):
    page = open_page(None)
    secrets = {
        "sign_in_link": live.sign_in_link(),
        "invitation": live.client.invite("guest@example.com").invitations[0].link,
    }

    for name in SIGNED_OUT.split():
        secret, status = secrets.get(name, "").rpartition("/")[2], 403 if name == "account_signup" else 200
        visit(page, name, status=status, secret=secret, uidb36="1", key="expired")
    assert page.goto("/nowhere").status == 404
    check(page, "not-found")


def test_the_pages_of_a_password_and_a_second_factor(open_page, live):
    live.manage("add-member", email := "guarded@example.com")
    page = open_page(email)
    names = iter(WITH_SECOND_FACTOR.split())

    visit(page, next(names))
    for box in page.locator("input[type=password]").all():
        box.fill(PASSWORD)
    with page.expect_navigation():
        page.keyboard.press("Enter")
    for _ in range(3):
        visit(page, next(names))

    turn_on_two_factor(page)
    check(open_page(email), next(names))
    for name in names:
        visit(page, name)


def test_a_refusal_and_an_email(open_page, live):
    live.manage("add-member", "curious@example.com")
    page = open_page("curious@example.com")
    visit(page, "billing", "-refused", status=403, workspace="main")

    page.goto("about:blank")
    email = compose(
        to=[],
        subject="Join acme on Sandglass",
        text="owner@example.com has invited you to the workspace acme, with the member role.",
        action="Join acme",
        link=f"{live.url}/join/secret",
        footnote="The link works once, until 9 March 2027.",
    )
    page.set_content(email.alternatives[0].content)
    check(page, "email")
