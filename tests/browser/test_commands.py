"""The Commands and Terminal tabs, when more than one person or window uses a sandbox."""

from playwright.sync_api import expect

from tests.support.accessibility import assert_accessible, keep_screenshots


def test_a_script_keeps_its_lines_and_the_view_stays_on_it(page, open_page, live):
    sandbox = live.create("a" * 63, labels={"team": "b" * 100})
    live.manage("add-member", email := f"{'m' * 60}@example.com")
    path = f"/w/main/sandboxes/{sandbox.id}/commands/"
    member = open_page(email)
    member.goto(path)
    box = member.get_by_role("textbox", name="Command")
    box.focus()
    member.keyboard.insert_text("# a comment\necho $((6 * 7))")
    member.keyboard.press("Shift+Enter")
    member.keyboard.type("sleep 300\n")
    expect(member.locator("command-output")).to_contain_text("42")
    expect(box).to_have_value("")
    expect(box).to_be_focused()

    page.goto(path)
    page.get_by_role("textbox", name="Command").fill("sleep 301")
    page.keyboard.press("Enter")
    expect(page.locator("#viewer-heading")).to_contain_text("sleep 301")
    member.goto(path)
    member.get_by_role("textbox", name="Command").fill("cd src\nmake test")
    sandbox.exec("echo newest")
    expect(member.locator("#command-list")).to_contain_text("echo newest")
    expect(member.locator("#viewer-heading")).to_contain_text("sleep 301")
    member.get_by_role("button", name="Cancel").click()
    expect(member.get_by_role("dialog")).to_contain_text("that owner@localhost started")
    member.get_by_role("dialog").get_by_role("button", name="Kill it").click()
    expect(page.locator("#viewer-heading")).to_contain_text("Killed")
    keep_screenshots(member, "commands-typing")

    page.get_by_role("link", name="# a comment").click()
    page.get_by_text("All 3 lines").click()
    expect(page.locator("#viewer-heading")).to_contain_text("Running")
    assert_accessible(page)
    keep_screenshots(page, "commands-script")

    page.get_by_role("link", name="Follow the newest").click()
    expect(page.locator("#viewer-heading")).to_contain_text("echo newest")
    live.exec(sandbox.name, "sleep 302", options=["--detach"])
    expect(page.locator("#viewer-heading")).to_contain_text("sleep 302")
    expect(page.get_by_role("button", name="Cancel")).to_have_count(0)


def test_a_second_window_and_a_long_full_screen_program_leave_the_screen_clean(page, live):
    page.goto(f"/w/main/sandboxes/{live.create().id}/terminal/")
    screen = page.locator(".xterm-rows")
    expect(screen).to_contain_text("/workspace#")
    page.keyboard.type(
        r"printf '\e[?1049h'; yes full-screen-$(printf %070d 0) | head -7000; echo drawn$((1 + 1)); "
        r"read; printf '\e[?1049l'; echo left$((1 + 1))" + "\n"
    )
    expect(screen).to_contain_text("drawn2")

    second = page.context.new_page()
    second.goto(page.url)
    expect(page.locator("#terminal-notice")).to_contain_text("opened somewhere else")
    expect(screen).to_contain_text("drawn2")
    expect(screen).not_to_contain_text("somewhere else")
    assert_accessible(page)
    keep_screenshots(page, "terminal-taken")

    page.get_by_role("button", name="Use it here").click()
    expect(second.locator("#terminal-notice")).to_be_visible()
    expect(screen).to_contain_text("drawn2")
    page.keyboard.press("Enter")
    expect(screen).to_contain_text("left2")
    expect(screen).not_to_contain_text("full-screen")
    expect(page.locator("#terminal-notice")).to_be_hidden()
