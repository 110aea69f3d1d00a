"""New sandbox creates what it shows, in Chromium."""

from playwright.sync_api import expect

from sandglass import Sandbox
from tests.support.accessibility import assert_accessible, keep_screenshots

PAGE = "/w/main/new-sandbox/"


def press_create(page):
    page.get_by_role("button", name="Create sandbox").click()


def test_a_snapshot_brings_its_size_and_a_hidden_disk_blocks_nothing(page, live):
    live.create().save_snapshot("ready")
    page.goto(f"{PAGE}?size=2vcpu-8gb")
    page.get_by_label("Disk").fill("999")
    page.get_by_label("Variables").fill("WORD=hunter2")

    page.get_by_label("Snapshot", exact=True).select_option("ready")
    expect(page.locator("#summary code")).to_have_text(
        "sandglass sandboxes create --from ready --size 1vcpu-2gb --env WORD"
    )
    assert "snapshot=ready" in page.url
    assert "hunter2" not in page.url
    press_create(page)

    expect(page.locator("#traits")).to_contain_text("from ready")
    sandbox = Sandbox.list(client=live.client)[0]
    assert (sandbox.size, live.exec(sandbox.id, "printenv", "WORD").stdout) == ("1vcpu-2gb", b"hunter2\n")


def test_a_size_without_room_is_refused_each_time(page, live):
    size = next(size for size in reversed(live.client.sizes()) if not size.available)
    page.goto(f"{PAGE}?size={size.name}")

    for _ in range(2):
        with page.expect_response(lambda response: response.status == 409):
            press_create(page)
        expect(page.get_by_role("alert")).to_contain_text(size.name)
        expect(page.get_by_role("alert")).to_be_in_viewport()
    assert Sandbox.list(client=live.client) == []

    for width in (390, 1280):
        page.set_viewport_size({"width": width, "height": 800})
        boxes = [name.bounding_box() for name in page.locator(".choice strong").all()]
        assert len({(box["x"], box["height"]) for box in boxes}) == 1


def test_an_error_in_a_folded_field_is_brought_into_view(page):
    page.goto(f"{PAGE}?size=1vcpu-2gb")
    more, wait = page.get_by_text("More options"), page.get_by_role("group", name="Wait for a drive").last
    more.click()
    wait.get_by_label("Other", exact=True).check()
    wait.get_by_label("Other value").fill("soon")
    more.click()

    press_create(page)

    expect(page.get_by_role("alert")).to_contain_text("'soon' is not a duration")
    expect(page.get_by_role("alert")).to_be_in_viewport()
    assert_accessible(page)
    keep_screenshots(page, "new_sandbox-unfolded")


def test_a_failed_clone_leads_to_the_sandbox(page, live, project):
    live.client.add_repository(project.url, token=project.token)
    other = live.create()
    other.exec(
        "git init; git remote add origin /other; git -c user.name=a -c user.email=a commit --allow-empty -m a"
    )
    other.save_snapshot("other-clone")
    page.goto(f"{PAGE}?snapshot=other-clone&name=unlucky")
    page.get_by_label("Repository", exact=True).fill(project.url)

    press_create(page)

    expect(page.locator(".toast.error")).to_contain_text("has no clone")
    expect(page.get_by_role("button", name="Start unlucky")).to_be_visible()

    page.goto("/w/main/overview/")
    expect(page.locator("#failures").get_by_role("link", name="unlucky")).to_be_visible()
    assert_accessible(page)
