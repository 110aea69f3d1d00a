"""A page that refreshes itself never changes what a person is typing, or is about to confirm."""

from playwright.sync_api import expect

from tests.support.chromium import sign_in
from tests.support.waiting import eventually


def refresh(page):
    with page.expect_response(lambda response: response.request.headers.get("hx-target") == "live"):
        page.evaluate("htmx.trigger(document.body, 'changed')")
    page.wait_for_function("() => !document.querySelector('.htmx-request')")


def test_an_untouched_form_follows_a_change_and_an_edited_one_does_not(page, live):
    sandbox = live.create()
    page.goto(f"/w/main/sandboxes/{sandbox.id}/access/")
    on_connect = page.get_by_label("Start it whenever someone connects")

    live.api.put(f"/sandboxes/{sandbox.id}/access", json={"start_on_connect": True})
    expect(on_connect).to_be_checked()

    page.get_by_label("Only some").check()
    live.api.put(f"/sandboxes/{sandbox.id}/access", json={"start_on_connect": False})
    refresh(page)
    expect(page.get_by_label("Only some")).to_be_checked()
    expect(on_connect).to_be_checked()

    page.get_by_role("button", name="Save").click()
    expect(on_connect).not_to_be_checked()
    assert live.api.get(f"/sandboxes/{sandbox.id}").json()["only"] == []


def test_a_confirmed_delete_holds_though_its_row_left_the_list_meanwhile(page, live):
    sandbox = live.create()
    page.goto("/w/main/sandboxes/?state=running")
    page.get_by_role("button", name=f"Delete {sandbox.name}").click()

    sandbox.stop()
    refresh(page)
    page.locator("#confirm").get_by_role("button", name="Delete").click()

    expect(page.get_by_role("link", name=sandbox.name)).to_have_count(0)
    eventually(lambda: live.api.get(f"/sandboxes/{sandbox.id}").json()["state"] == "deleted")


def test_what_was_typed_outlasts_the_session(open_page, live):
    sandbox, page = live.create(), open_page()
    page.goto(f"/w/main/sandboxes/{sandbox.id}/access/")
    page.get_by_label("Only some").check()

    page.context.clear_cookies(name=f"sandglass_session_{live.url.rpartition(':')[2]}")
    refresh(page)
    expect(page.locator("#signed-out")).to_be_visible()
    page.get_by_role("button", name="Save").click()
    expect(page.locator("#sharing")).to_contain_text("sign in again in another tab")

    sign_in(page.context.new_page(), live.sign_in_link())
    page.get_by_role("button", name="Save").click()
    expect(page.locator("#toasts")).to_contain_text("Saved")
    assert live.api.get(f"/sandboxes/{sandbox.id}").json()["only"] == []


def test_a_refresh_does_not_cut_signing_out_short(open_page, live):
    page = open_page()
    page.goto("/w/main/sandboxes/")
    # The session has ended, and the form's answer has yet to arrive.
    page.evaluate("window.isSamePage = true; addEventListener('submit', (event) => event.preventDefault())")
    page.get_by_role("button", name="Sign out").click()
    page.context.clear_cookies()

    refresh(page)
    refresh(page)

    assert page.evaluate("window.isSamePage")
