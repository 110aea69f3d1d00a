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


def test_an_archive_is_imported_and_a_dev_container_comes_up_on_it(page, live, project):
    page.goto("/w/main/images/")
    archive = {"name": "base.tar", "mimeType": "application/x-tar", "buffer": busybox().archive()}
    page.get_by_role("link", name="Import").click()
    page.get_by_label("File", exact=True).set_input_files(archive)
    page.get_by_label("Name").fill("base")
    keep_screenshots(page, "images-import")
    page.get_by_role("button", name="Import").click()
    expect(page.locator("#job-heading")).to_contain_text("New sandbox")

    live.client.add_repository(project.url, token=project.token)
    settings = '{"image": "base", "forwardPorts": [8000], "runArgs": ["--init"], "mounts": ["a"]}'
    project.commit("main", {".devcontainer.json": settings})
    page.goto("/w/main/sandboxes/")
    page.get_by_role("link", name="New sandbox").first.click()
    page.get_by_label("1 vCPU").check()
    page.get_by_label("Repository").fill(project.url)
    page.get_by_label("Use its dev container").check()
    page.get_by_role("button", name="Create").click()

    page.get_by_text("2 things in devcontainer.json are not honoured").click()
    expect(page.get_by_text("A sandbox is not started by Docker")).to_be_visible()
    expect(page.locator("#traits")).to_contain_text("Port 8000")
    keep_screenshots(page, "sandbox-devcontainer")
