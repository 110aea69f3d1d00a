"""The Operations pages, in Chromium."""

from playwright.sync_api import expect

from tests.support.accessibility import assert_accessible
from tests.support.waiting import eventually


def test_the_operator_drains_a_host_and_gets_the_command_for_another(page, live):
    sandbox = live.create()
    page.goto("/operations/")
    row = page.get_by_role("row").filter(has_text="local")

    row.get_by_role("button", name="Drain").click()
    expect(row).to_contain_text("Draining")
    row.get_by_role("button", name="Stop its sandboxes").click()
    page.get_by_role("dialog").get_by_role("button", name="Stop").click()
    eventually(lambda: live.api.get(f"/sandboxes/{sandbox.id}").json()["state"] == "stopped")
    row.get_by_role("button", name="Resume").click()
    expect(row).to_contain_text("Healthy")

    page.get_by_label("The host's name").fill("worker-1")
    page.get_by_role("button", name="Get its command").click()
    expect(page.locator("#new-host")).to_contain_text("--join")
    assert_accessible(page)


def test_the_operator_grants_credit_to_a_new_workspace(page):
    page.goto("/new-workspace/")
    page.get_by_label("Name").fill("granted")
    with page.expect_navigation():
        page.keyboard.press("Enter")
    page.get_by_role("link", name="Operations").click()

    for link in ("Workspaces", "granted", "Grant credit"):
        page.get_by_role("main").get_by_role("link", name=link, exact=True).click()
    page.get_by_label("Amount").fill("25")
    page.get_by_label("Reference").fill("INV-1")
    page.keyboard.press("Enter")

    expect(page.get_by_role("row", name="granted")).to_contain_text("$25.00")


def test_the_operator_schedules_edits_and_cancels_a_change_of_prices(page):
    def save():
        page.get_by_role("button", name="Save prices").click()
        page.get_by_role("dialog").get_by_role("button", name="Change prices").click()

    page.goto("/operations/prices/")
    scheduled = page.get_by_role("region", name="From 1 April 2099")
    page.get_by_label("A minute at 1×").fill("0.01")
    page.get_by_label("From, in UTC").fill("2099-04-01")
    save()

    scheduled.get_by_role("link", name="Edit").click()
    expect(page.get_by_label("A minute at 1×")).to_have_value("0.01")
    assert_accessible(page)
    page.get_by_label("1vcpu-2gb").fill("0.4")
    save()
    expect(scheduled).to_contain_text("It sets rate 0.01, 1vcpu-2gb 0.4×.")

    scheduled.get_by_role("button", name="Cancel").click()
    page.get_by_role("dialog").get_by_role("button", name="Drop it").click()
    expect(scheduled).to_have_count(0)


def test_adding_a_size_keeps_edited_multipliers_and_a_phone_has_every_button(page, live, request):
    request.addfinalizer(lambda: live.forget_size("3vcpu-5gb"))
    page.set_viewport_size({"width": 390, "height": 800})
    page.goto("/operations/prices/")
    page.get_by_label("1vcpu-2gb").fill("0.45")

    for label, value in {"vCPUs": "3", "Memory, in GB": "5", "Its multiplier": "1.5"}.items():
        page.get_by_label(label).fill(value)
    page.get_by_role("button", name="Add size").click()

    row = page.get_by_role("row", name="3vcpu-5gb")
    expect(row.get_by_role("button", name="Make default")).to_be_visible()
    row.get_by_role("button", name="Retire").click()
    expect(row).to_contain_text("Retired")
    expect(page.get_by_label("1vcpu-2gb")).to_have_value("0.45")
