"""Drives, snapshots and persistence, in Chromium."""

from playwright.sync_api import expect

from tests.support.accessibility import assert_accessible


def test_a_drive_a_persistent_sandbox_and_a_snapshot(page, live):
    page.goto("/w/main/drives/")
    page.get_by_label("Name").fill("cache")
    page.keyboard.press("Enter")
    page.get_by_role("link", name="New sandbox with it").click()

    page.get_by_label("Name").fill("keeper")
    page.get_by_label("Path of drive 1").fill("/data")
    page.get_by_label("Persistent, for up to").check()
    expect(page.locator("#summary")).to_contain_text("by the started hour")
    expect(page.locator("#summary code")).to_contain_text("--persistent --mount /data=cache")
    assert_accessible(page)
    page.get_by_role("button", name="Create sandbox").click()

    page.get_by_role("link", name="Storage").click()
    expect(page.get_by_text("This sandbox is persistent")).to_be_visible()
    page.get_by_label("Snapshot name").fill("ready")
    page.keyboard.press("Enter")
    expect(page.locator("#toasts")).to_contain_text("Saved as ready")

    page.get_by_role("link", name="cache").click()
    expect(page.get_by_role("button", name="Delete")).to_be_disabled()
    live.exec("keeper", "head -c 20000000 /dev/urandom > /data/file; sync /data/file")
    expect(page.get_by_role("row", name="keeper").locator("td").last).to_contain_text("MB")
    live.api.post(
        "/sandboxes", json={"name": "next", "mounts": {"/d": "cache"}, "wait_for_drives": "5m"}
    ).raise_for_status()
    expect(page.locator("#queue")).to_contain_text("next")
    assert_accessible(page)

    page.get_by_role("link", name="Snapshots").click()
    page.get_by_label("New sandbox from ready").click()
    page.get_by_role("button", name="Create sandbox").click()
    expect(page.locator("#traits")).to_contain_text("from ready")
    page.get_by_role("link", name="Storage").click()
    page.get_by_role("button", name="Make it persistent").click()
    expect(page.get_by_role("dialog")).to_contain_text("by the started hour")
    page.get_by_role("dialog").get_by_role("button", name="Make it persistent").click()
    expect(page.locator("#traits")).to_contain_text("persistent")
    page.get_by_role("link", name="Snapshots").click()
