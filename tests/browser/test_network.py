"""The Network and Metrics tabs, in Chromium."""

from playwright.sync_api import expect

from tests.support.accessibility import assert_accessible


def test_a_refused_name_shows_and_the_policy_changes_while_it_runs(page, live):
    live.json("sandboxes", "create", "--name=closed", "--size=1vcpu-2gb", "--network=none")
    live.exec("closed", "getent hosts packages.example.test")
    page.goto("/w/main/sandboxes/closed/network/")
    expect(page.get_by_role("row", name="packages.example.test")).to_contain_text("Not allowed by the policy")

    page.get_by_role("radio", name="Allow-list").check()
    page.get_by_label("Allowed hosts").fill("a b:c")
    page.get_by_role("button", name="Apply now").click()
    expect(page.get_by_role("alert")).to_contain_text("'b:c' cannot be allowed")
    page.get_by_label("Allowed hosts").fill("*.example.test")
    page.get_by_role("button", name="Apply now").click()

    expect(page.get_by_role("heading", name="In force")).to_contain_text("allow-list")
    assert live.json("sandboxes", "network", "closed")["network"] == {
        "mode": "allow",
        "allow": ["*.example.test"],
    }
    assert_accessible(page)

    page.get_by_role("link", name="Metrics").click()
    expect(page.locator("time-chart canvas")).to_have_count(4)
    assert_accessible(page)
    page.get_by_role("link", name="Workspace").click()
    assert_accessible(page)
