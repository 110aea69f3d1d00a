"""The Network and Metrics tabs, in Chromium."""

from playwright.sync_api import expect

from tests.support.accessibility import assert_accessible, keep_screenshots


def test_a_refused_name_shows_and_the_policy_changes_while_it_runs(page, live):
    live.json("sandboxes", "create", "--name=closed", "--size=1vcpu-2gb", "--network=none")
    live.exec("closed", "getent hosts packages.example.test")
    page.goto("/w/main/sandboxes/closed/network/")
    expect(page.get_by_role("row", name="packages.example.test")).to_contain_text("Not allowed by the policy")

    page.get_by_role("button", name="Allow packages.example.test").click()
    expect(page.get_by_role("row", name="packages.example.test")).to_contain_text("allowed now")
    expect(page.get_by_label("Allowed hosts")).to_have_value("packages.example.test")
    page.get_by_role("button", name="Add the hosts of gitlab").dblclick()
    expect(page.get_by_label("Allowed hosts")).to_have_value("packages.example.test\ngitlab.com")
    keep_screenshots(page, "network-allowed")
    lists = live.json("sandboxes", "allow-lists")["lists"]
    assert all(lists[tool] for tool in ("pip", "npm", "apt"))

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
    expect(page.locator("#charts")).to_contain_text("of 1 core")
    page.get_by_role("button", name="Stop closed").click()
    expect(page.locator("#charts").get_by_text("Not running")).to_have_count(4)
    page.get_by_role("link", name="Workspace").click()
    assert_accessible(page)


def test_an_edit_that_was_left_open_does_not_overwrite_a_newer_policy(page, live):
    sandbox = live.create(allow=["older.test"])
    page.goto(f"/w/main/sandboxes/{sandbox.id}/network/")
    page.get_by_label("Allowed hosts").fill("older.test\nmine.test")
    live.api.put(f"/sandboxes/{sandbox.id}/network", json={"mode": "none"})
    expect(page.get_by_role("heading", name="In force")).to_contain_text("none")

    page.get_by_role("button", name="Apply now").click()

    expect(page.get_by_role("alert")).to_contain_text("nothing was saved")
    expect(page.get_by_label("Allowed hosts")).to_have_value("older.test\nmine.test")
    assert live.api.get(f"/sandboxes/{sandbox.id}").json()["network"]["mode"] == "none"
