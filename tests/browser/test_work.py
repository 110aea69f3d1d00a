"""A working day in one browser tab."""

import os
import signal

from playwright.sync_api import expect

from tests.support.waiting import eventually

REPOSITORY = (
    "git init -q; seq 5 > notes.txt; seq 50 > old; seq 9 > gone; git add .; git -c user.name=a -c "
    "user.email=a@b commit -qm first"
)


def open_terminal(page, live):
    live.json("sandboxes", "create", "--name=work", "--size=1vcpu-2gb")
    live.exec("work", REPOSITORY)
    page.goto("/w/main/sandboxes/work/terminal/")
    expect(screen := page.locator(".screen:visible")).to_contain_text("/workspace#")
    return screen


def test_edit_in_vim_see_the_change_reload_carry_on_and_close(page, live):
    screen = open_terminal(page, live)
    page.keyboard.type("KEPT=42; mv old new; rm gone; vim notes.txt\n")
    expect(screen).to_contain_text('"notes.txt" 5L')
    page.keyboard.type("Go<b>added</b>")
    page.reload()
    expect(screen).to_contain_text("<b>added</b>")
    page.keyboard.press("Escape")
    page.keyboard.type(":wq\n")
    expect(screen).to_contain_text("mv old new")

    page.get_by_role("link", name="Files").click()
    page.get_by_role("link", name="notes.txt").click()
    expect(page.get_by_label("Contents")).to_have_value("1\n2\n3\n4\n5\n<b>added</b>\n")
    page.get_by_role("link", name="Changes").click()
    expect(page.locator(".change summary")).to_have_text(
        ["deleted gone +0 −9", "renamed old → new +0 −0", "changed notes.txt +1 −0"]
    )
    expect(page.locator(".diff .added")).to_contain_text("+<b>added</b>")
    with page.expect_download() as download:
        page.get_by_role("link", name="Patch").click()
    assert (
        live.exec(
            "work",
            "git apply --check -R && git diff --cached --quiet",
            input=download.value.path().read_bytes(),
        ).returncode
        == 0
    )

    page.get_by_role("link", name="Terminal").click()
    expect(screen).to_contain_text("mv old new")
    page.keyboard.type("echo is $KEPT\n")
    expect(screen).to_contain_text("is 42")
    assert live.shells_in("work") == 1
    page.get_by_role("button", name="Close this terminal").click()
    eventually(lambda: live.shells_in("work") == 0)


def test_a_reload_types_no_stray_answer_and_a_portal_restart_loses_nothing(open_page, live):
    page = open_page(ignoring="net::ERR_|WebSocket|htmx:")
    screen = open_terminal(page, live)
    page.keyboard.type("printf '\\033[6n'; read -sdR; echo asked$((1 + 1)); cat > typed\n")
    expect(screen).to_contain_text("asked2")

    page.reload()
    expect(screen).to_contain_text("asked2")
    os.kill(live.service("portal.server.daphne"), signal.SIGKILL)
    page.keyboard.type("only this\n")

    expect(screen).to_contain_text("only this")
    eventually(lambda: live.exec("work", "cat typed").stdout == b"only this\n")
    live.json("sandboxes", "stop", "work")
    expect(page.locator("#terminal-notice")).to_contain_text(
        "The sandbox stopped. Stopped by owner@localhost."
    )


def test_files_are_uploaded_edited_renamed_and_deleted(page, live):
    live.json("sandboxes", "create", "--name=work", "--size=1vcpu-2gb")
    page.goto("/w/main/sandboxes/work/files/")
    page.get_by_label("Choose files").set_input_files(
        {"name": "<i>a&b.txt", "mimeType": "text/plain", "buffer": b"\r\none\r\n"}
    )
    page.get_by_role("link", name="<i>a&b.txt").click()

    page.get_by_label("Contents").fill("\ntwo\n")
    page.get_by_role("button", name="Save").click()
    expect(page.get_by_role("status")).to_contain_text("Saved")
    assert live.exec("work", "cat *.txt; echo theirs > *.txt").stdout == b"\r\ntwo\r\n"
    page.get_by_role("button", name="Save").click()
    expect(page.locator("#edit-file")).to_contain_text("has changed since it was read")

    page.get_by_text("Rename", exact=True).click()
    page.get_by_label("New name").fill("plain.txt")
    page.keyboard.press("Enter")
    expect(page.get_by_label("Contents")).to_have_value("theirs\n")
    page.get_by_role("button", name="Delete plain.txt").click()
    page.get_by_role("dialog").get_by_role("button", name="Delete").click()
    expect(page.get_by_text("Nothing here")).to_be_visible()
    page.get_by_role("link", name="Access").click()
