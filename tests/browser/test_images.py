"""The Images pages, from a pull to a sandbox."""

from playwright.sync_api import expect

from tests.support.accessibility import keep_screenshots
from tests.support.images import busybox


def test_an_image_is_pulled_built_on_while_its_log_is_watched_and_used(page, live, registry):
    registry.add_to(live.client)
    page.goto("/w/main/images/")
    page.get_by_label("Image", exact=True).fill(registry.push("team/tiny:1", busybox()))
    page.get_by_role("button", name="Pull").click()
    expect(page.locator("#job-heading")).to_contain_text("New sandbox")

    page.goto("/w/main/build-image/")
    page.get_by_label("Name").fill("app")
    waiting = "RUN echo begun$((1 + 1)); sleep 3"
    page.get_by_label("Dockerfile", exact=True).fill(
        f"FROM tiny-1\nWORKDIR /srv/my app\n{waiting}\nRUN : > made"
    )
    page.get_by_label("Size").select_option("1vcpu-2gb")
    page.get_by_role("button", name="Build").click()
    expect(page.locator("#log")).to_contain_text("begun2")
    expect(page.locator("#cancel")).to_be_visible()
    keep_screenshots(page, "image_job-running")

    page.locator("#job-heading").get_by_role("link", name="New sandbox").click()
    page.get_by_label("1 vCPU").check()
    keep_screenshots(page, "new_sandbox-image")
    page.get_by_role("button", name="Create").click()
    page.get_by_role("link", name="Editor").click()
    expect(page.locator("#file-tree")).to_contain_text("made")
    keep_screenshots(page, "editor-image")

    page.goto("/w/main/images/")
    page.get_by_role("button", name="Delete app").click()
    page.get_by_role("dialog").get_by_role("button", name="Delete").click()
    expect(page.get_by_role("row").filter(has_text="deleted")).to_contain_text("1 sandbox")
