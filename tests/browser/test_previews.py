"""Previews, in Chromium."""

import pytest
from playwright.sync_api import expect

from tests.support.accessibility import assert_accessible, keep_screenshots
from tests.support.previews import serve
from tests.support.waiting import eventually
from tests.support.web_apps import VITE_FILES, start_django, start_vite

OPEN_SOCKET = """() => new Promise((resolve) => {
    window.socket = new WebSocket(`ws://${location.host}/socket`);
    socket.onopen = () => resolve("open");
    socket.onclose = () => resolve("closed");
})"""
# Each way in which a page can reach for another origin, with the visitor's cookies.
ATTEMPTS = """async (other) => {
    const added = (tag, values) => document.body.appendChild(Object.assign(document.createElement(tag), values));
    const settled = (thing) => new Promise((resolve) => {
        thing.onopen = thing.onload = () => resolve("loaded");
        thing.onerror = () => resolve("failed");
    });
    const asked = (options) =>
        fetch(`${other}fetch`, {credentials: "include", ...options}).then((answer) => answer.text(), () => "");

    await settled(added("iframe", {src: `${other}frame`}));
    const posted = added("iframe", {name: "posted"});
    added("form", {action: `${other}form`, method: "post", target: "posted"}).submit();
    await settled(posted);
    return [
        await asked({}),
        await asked({mode: "no-cors", method: "POST", body: "x"}),
        await asked({mode: "no-cors", referrerPolicy: "no-referrer"}),
        await settled(added("script", {src: `${other}headers`})),
        await settled(new WebSocket(`${other.replace("http", "ws")}socket`)),
    ];
}"""


@pytest.fixture
def live(each_live):
    return each_live


def wait_for_ports(sandbox, *ports):
    eventually(lambda: {each.port for each in sandbox.ports() if each.listening} >= set(ports), seconds=280)


@pytest.mark.timeout(900)
def test_vite_reloads_and_django_signs_a_user_in(live, open_page):
    box = live.create("shop", size="2vcpu-8gb")
    start_vite(box), start_django(box)
    page = open_page(ignoring="favicon")
    page.goto(f"/w/main/sandboxes/{box.id}/ports/")
    wait_for_ports(box, 5173, 8000)
    page.context.set_default_timeout(120_000)

    def opened(port):
        page.get_by_role("button", name=f"Expose port {port}").click()
        with page.expect_popup() as popup:
            page.locator(f"#port-{port} a").click()
        return popup.value

    vite = opened(5173)
    expect(vite.get_by_role("heading")).to_have_text("First", timeout=120_000)
    vite.locator("input").fill("kept")
    box.upload("site/main.js", VITE_FILES["main.js"].replace("First", "Second").encode())
    expect(vite.get_by_role("heading")).to_have_text("Second")
    expect(vite.locator("input")).to_have_value("kept")

    django = opened(8000)
    django.wait_for_url("http://8000-*/")
    django.goto(f"{django.url}admin/")
    django.get_by_label("Username").fill("ada")
    django.get_by_label("Password").fill("lovelace")
    django.get_by_role("button", name="Log in").click()
    expect(django.locator("#user-tools")).to_contain_text("Welcome, ada", ignore_case=True, timeout=120_000)
    assert "sandglass" not in django.evaluate("document.cookie")
    expect(page.locator("#port-5173")).to_contain_text("node")
    keep_screenshots(page, "ports-in-use")


def test_an_outsider_and_a_removed_member_get_nothing(live, open_page):
    serve(box := live.create())
    url = f"{box.expose(3000).url}page?kept=yes"
    live.manage("add-member", "visitor@example.com")
    live.manage("add-member", "stranger@example.com", "--workspace=strangers", "--role=owner")

    (nobody := open_page(None)).goto(url)
    expect(nobody.get_by_role("button", name="Sign in", exact=True)).to_be_visible()
    assert (outsider := open_page("stranger@example.com")).goto(url).status == 404
    assert "main" not in outsider.locator("main").inner_text()

    (member := open_page("visitor@example.com", ignoring="WebSocket")).goto(url)
    assert (member.url, member.title(), member.evaluate(OPEN_SOCKET)) == (url, "App", "open")
    live.client.remove_member("visitor@example.com")
    member.wait_for_function("socket.readyState == WebSocket.CLOSED")
    assert member.evaluate(OPEN_SOCKET) == "closed"
    assert member.evaluate("fetch('/removed').then((answer) => answer.status)") == 401
    assert member.reload().status == 404
    assert "/removed" not in box.exec("cat requests").stdout


def test_a_page_on_one_preview_reaches_neither_another_nor_the_portal(live, open_page):
    serve(victim := live.create())
    serve(attacker := live.create())
    page, other = open_page(ignoring="."), victim.expose(3000).url
    assert page.goto(f"{other}own").status == 200
    page.goto(f"{attacker.expose(3000).url}page")

    assert page.evaluate(ATTEMPTS, other) == ["", "", "", "failed", "failed"]
    assert set(victim.exec("cat requests").stdout.splitlines()) <= {"GET /own", "GET /favicon.ico"}

    stop = {"url": f"{live.url}/w/main/sandboxes/act", "id": victim.id}
    page.evaluate(
        "({url, id}) => fetch(url, {method: 'POST', mode: 'no-cors', credentials: 'include',"
        " body: new URLSearchParams({action: 'stop', sandbox: id})})",
        stop,
    )
    victim.refresh()
    assert victim.state == "running"
    assert "sandglass" not in page.evaluate("fetch('/').then((answer) => answer.text())")

    # The control: the same attempts do reach a preview that is public.
    victim.expose(3000, public=True)
    page.reload()
    assert page.evaluate(ATTEMPTS, other)[3:] == ["loaded", "loaded"]
    assert {"GET /frame", "POST /form", "POST /fetch"} <= set(victim.exec("cat requests").stdout.splitlines())


def test_a_link_works_until_it_expires_and_a_stopped_sandbox_says_so(live, open_page):
    serve(box := live.create("demo"))
    url = box.expose(3000).url
    owner, reviewer = open_page(ignoring="status of 50"), open_page(None, ignoring="WebSocket")

    owner.goto(f"/w/main/sandboxes/{box.id}/ports/")
    owner.get_by_role("button", name="Share", exact=True).click()
    link = owner.locator("#shared code").inner_text()
    expect(owner.get_by_role("button", name="Revoke")).to_be_visible()
    assert_accessible(owner)
    keep_screenshots(owner, "ports-shared")

    reviewer.goto(link.replace("/?", "/page?"))
    assert (reviewer.url, reviewer.title(), reviewer.evaluate(OPEN_SOCKET)) == (f"{url}page", "App", "open")
    live.query("UPDATE sandboxes_previewgrant SET expires_at = now()")
    assert eventually(lambda: reviewer.reload().status == 401)
    expect(reviewer.get_by_role("heading")).to_have_text("This link no longer works")
    keep_screenshots(reviewer, "preview-expired")

    assert owner.goto(box.expose(3001).url).status == 502
    expect(owner.get_by_role("heading")).to_have_text("Port 3001 is closed")
    box.stop()
    assert owner.reload().status == 503
    expect(owner.locator("main")).to_contain_text("Stopped by owner@localhost")
    assert_accessible(owner)
    keep_screenshots(owner, "preview-stopped")
    owner.get_by_role("link", name="See the sandbox").click()
    expect(owner.get_by_role("button", name="Start demo")).to_be_visible()
