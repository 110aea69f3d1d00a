"""The Files and Changes tabs, with the files that people really have."""

import re
import subprocess

import pytest
from playwright.sync_api import expect

from tests.support.accessibility import assert_accessible, keep_screenshots

FILES = "/w/main/sandboxes/work/files/"


@pytest.fixture
def sandbox(live):
    return live.create("work")


def output_of(live, line):
    result = live.exec("work", line)
    assert result.returncode == 0, result
    return result.stdout


def drop(page, path):
    """As from a file manager, which Playwright's own events cannot imitate."""
    session = page.context.new_cdp_session(page)
    data = {"items": [], "files": [str(path)], "dragOperationsMask": 1}
    for step in ("dragEnter", "dragOver", "drop"):
        session.send("Input.dispatchDragEvent", {"type": step, "x": 600, "y": 400, "data": data})


def test_a_packed_repository_survives_being_dropped_or_chosen(page, live, sandbox, tmp_path):
    script = (
        "git init -q dropped; cd dropped; echo one > a; git add a; git -c user.name=a -c user.email=a@example.com "
        "commit -qm first; git gc -q; rm -r .git/hooks; mkdir -p empty/inside; cp -r . ../chosen"
    )
    subprocess.run(["bash", "-ec", script], cwd=tmp_path, check=True)
    page.goto(FILES)

    with page.expect_navigation():
        drop(page, tmp_path / "dropped")
    expect(page.locator("#upload-note")).to_be_visible()
    with page.expect_navigation():
        page.get_by_label("Choose a folder").set_input_files(tmp_path / "chosen")

    check = "test -d dropped/empty/inside && git -C dropped log --format=%s && git -C chosen log --format=%s"
    assert output_of(live, check) == b"first\nfirst\n"
    page.locator("#upload summary").click()
    assert_accessible(page)
    keep_screenshots(page, "files-upload")


def test_an_upload_asks_before_replacing_and_can_be_retried(page, live, sandbox, tmp_path):
    sandbox.upload("notes.txt", "old")
    (mine := tmp_path / "notes.txt").write_text("new")
    page.goto(FILES)
    picker, dialog = page.get_by_label("Choose files"), page.get_by_role("dialog")

    picker.set_input_files(mine)
    expect(dialog).to_contain_text("Replace notes.txt?")
    dialog.get_by_role("button", name="Cancel").click()
    expect(page.locator("#upload-progress")).to_be_hidden()

    page.route(re.compile("/files/upload"), lambda route: route.fulfill(status=429), times=1)
    picker.set_input_files(mine)
    dialog.get_by_role("button", name="Replace").click()
    expect(page.locator(".toast.error")).to_contain_text("notes.txt was not uploaded")
    expect(picker).to_have_value("")
    assert output_of(live, "cat notes.txt") == b"old"

    picker.set_input_files(mine)
    with page.expect_navigation():
        dialog.get_by_role("button", name="Replace").click()
    assert output_of(live, "cat notes.txt") == b"new"


def test_unsaved_edits_outlast_a_click_away_the_session_and_the_sandbox(page, sandbox):
    sandbox.upload("notes.txt", "old")
    page.goto(f"/w/main/sandboxes/{sandbox.id}/files/?path=notes.txt")
    editor = page.get_by_label("Contents")
    editor.click()
    editor.fill("unsaved")

    with page.expect_event("dialog") as asked:
        page.once("dialog", lambda dialog: dialog.dismiss())
        page.get_by_role("link", name="Changes").click(no_wait_after=True)
    assert asked.value.type == "beforeunload"

    cookies = page.context.cookies()
    page.context.clear_cookies()
    page.evaluate("htmx.trigger(document.body, 'changed')")
    expect(page.locator("#signed-out")).to_be_visible()
    expect(editor).to_have_value("unsaved")
    keep_screenshots(page, "files-editor")

    page.context.add_cookies(cookies)
    sandbox.delete()
    expect(page.locator("#sandbox-heading .state")).to_have_text("Deleted")
    expect(editor).to_have_value("unsaved")


def test_broken_links_and_names_that_are_not_utf8(page, live, sandbox):
    output_of(live, r"mkdir $'d\xff'; cd d*; echo old > $'caf\xe9'; ln -s nowhere dangling; ln -s loop loop")
    page.goto(FILES)
    page.get_by_role("link", name="d\ufffd").click()

    for name in ("dangling", "loop"):
        page.get_by_role("link", name=name).click()
        page.get_by_role("button", name=f"Delete {name}").click()
        with page.expect_navigation():
            page.get_by_role("dialog").get_by_role("button", name="Delete").click()

    page.get_by_label("Filter").fill("caf")
    with page.expect_navigation():
        page.keyboard.press("Enter")
    page.get_by_role("link", name="caf\ufffd").click()
    page.get_by_label("Contents").fill("new")
    with page.expect_navigation():
        page.get_by_role("button", name="Save").click()
    page.get_by_text("Rename", exact=True).click()
    with page.expect_navigation():
        page.get_by_label("New name").press("Enter")
    assert output_of(live, "cd d*; printf '%s:' *; cat *") == b"caf\xe9:new"

    page.get_by_text("Rename", exact=True).click()
    page.get_by_label("New name").fill("/etc/passwd/new")
    page.keyboard.press("Enter")
    expect(page.locator("#rename-file")).to_contain_text("'/etc/passwd/new': Not a directory.")
    assert_accessible(page)
    keep_screenshots(page, "files-rename")


def test_a_broken_repository_hides_no_other_and_a_large_diff_is_counted_whole(page, live, sandbox):
    output_of(live, r"mkdir -p a/.git $'b\xff'; cd b*; git init -q; seq -f %0999g 2000 > big; echo z > small")
    page.goto("/w/main/sandboxes/work/changes/")
    expect(page.locator("#changes .error")).to_contain_text(
        "repository /workspace/a. fatal: not a git repository"
    )
    assert_accessible(page)
    keep_screenshots(page, "changes-broken")

    page.get_by_role("link", name="/workspace/b").click()
    expect(page.locator("#changes")).to_contain_text("· 2 files changed")
    expect(page.locator(".change summary")).to_have_text(["new big +2,000 −0", "small +1 −0"])
