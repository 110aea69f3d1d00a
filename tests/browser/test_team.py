"""A developer's day, an admin's and finance's, in Chromium."""

import re
from decimal import Decimal

from playwright.sync_api import expect

from sandglass import Sandbox
from tests.support.accessibility import assert_accessible, keep_screenshots
from tests.support.waiting import eventually


def look(page, name):
    assert_accessible(page)
    keep_screenshots(page, name)


def tab(page, name):
    page.get_by_role("navigation", name="Sandbox").get_by_role("link", name=name).click()


def joined(open_page, live, workspace, email, role):
    live.manage("add-member", email, f"--role={role}", f"--workspace={workspace}")
    return open_page(email)


def test_a_developer_works_from_a_preset_within_their_limits(page, open_page, live):
    client = live.new_workspace("studio")
    developer, other = (
        joined(open_page, live, "studio", f"{name}@example.com", "developer") for name in ("dev", "dev2")
    )
    page.goto("/w/studio/new-sandbox/?size=1vcpu-2gb&ttl=1h&labels=team%3Dweb&name=python")
    page.get_by_role("button", name="Save as a preset").click()
    expect(page.locator("#preset-python")).to_contain_text("team=web")
    page.goto("/w/studio/workspace/developers/")
    page.get_by_label("Sandboxes running at once").fill("1")
    page.get_by_role("button", name="Save").click()
    expect(page.locator("#developers")).to_contain_text("0 of 1")

    developer.get_by_role("link", name="New sandbox").click()
    look(developer, "new_sandbox-developer")
    developer.get_by_role("button", name="Create from python").click()
    expect(developer.locator("#sandbox-heading")).to_contain_text("Running")
    address = developer.url
    developer.goto("/w/studio/new-sandbox/")
    developer.get_by_role("button", name="Create from python").click()
    expect(developer.locator(".toast.error")).to_contain_text("may run 1 sandbox at once")

    developer.goto(address)
    tab(developer, "Editor")
    expect(screen := developer.locator(".screen")).to_contain_text("/workspace#")
    developer.get_by_role("button", name="New file").click()
    developer.keyboard.type("src/answer.py\n")
    expect(developer.get_by_label("Contents of answer.py")).to_be_focused()
    developer.keyboard.type(
        "import os  # The answer\nprint('answer', 6 * 7, 'in', os.sysconf('SC_PHYS_PAGES') >> 18, 'GiB')"
    )
    expect(developer.locator(".tok-keyword")).to_have_text("import")
    developer.keyboard.press("Control+s")
    expect(developer.get_by_role("button", name="Save", exact=True)).to_be_disabled()
    screen.click()
    developer.keyboard.type("python3 src/answer.py\n")
    expect(screen).to_contain_text(re.compile("answer 42 in [12] GiB"))
    look(developer, "editor-open")

    tab(developer, "Settings")
    developer.get_by_role("button", name="Extend").click()
    expect(developer.locator("#traits")).to_contain_text("Expires in 1h 5")
    developer.get_by_role("radio", name="2 vCPU").check()
    developer.get_by_label("Disk").fill("30")
    developer.get_by_role("button", name="Save", exact=True).click()
    expect(developer.locator("#restart")).to_be_visible()
    look(developer, "sandbox_settings-changed")
    developer.get_by_role("button", name=re.compile("^Stop ")).click()
    developer.get_by_role("button", name=re.compile("^Start ")).click()
    expect(developer.locator("#sandbox-heading")).to_contain_text("Running")
    tab(developer, "Editor")
    expect(developer.get_by_label("Contents of answer.py")).to_contain_text("6 * 7")
    expect(screen).to_contain_text("/workspace#")
    screen.click()
    developer.keyboard.type("python3 src/answer.py\n")
    expect(screen).to_contain_text(re.compile("answer 42 in [78] GiB"))

    other.reload()
    expect(other.locator("main")).to_contain_text("No sandboxes yet")
    assert other.goto(address).status == 404
    developer.goto("/w/studio/sandboxes/")
    expect(developer.locator("#standing")).to_contain_text("1 of 1")
    look(developer, "sandboxes-developer")
    assert [(box.size, box.disk_gib) for box in Sandbox.list(client=client)] == [("2vcpu-8gb", 30)]


def test_an_admin_finds_the_idle_sandbox_and_stops_it(page, live):
    forgotten, busy = live.create("forgotten", ttl="2h", labels={"team": "web"}), live.create("busy")
    busy.exec("while :; do :; done", background=True)

    page.get_by_role("link", name="Overview").click()
    page.goto(f"{page.url}?idle=8s&span=1h")
    expect(page.locator("#idle .inset a")).to_have_text(["forgotten"], timeout=60_000)
    look(page, "overview-idle")
    page.get_by_role("button", name="Extend forgotten").click()
    page.get_by_role("button", name="Stop forgotten").click()

    expect(page.locator("#idle")).to_contain_text("No running sandbox has been idle")
    eventually(lambda: Sandbox.get(forgotten.id, client=live.client).state == "stopped")
    page.get_by_role("link", name="Sandboxes", exact=True).click()
    page.get_by_role("link", name="CPU").click()
    expect(page.locator("tbody tr").first).to_contain_text(
        re.compile(r"busy.*Running.*\b[1-9]\d+%", re.DOTALL)
    )
    look(page, "sandboxes-sorted")
    page.get_by_role("link", name="team=web").click()
    expect(page.locator("tbody .name > a")).to_have_text(["forgotten"])


def test_finance_finds_the_label_that_made_a_month_dearer_and_its_budget_stops_a_sandbox(
    request, open_page, live
):
    live.ensure_demo()
    live.manage("set-limits", "demo", "--sandboxes=2")
    request.addfinalizer(lambda: live.manage("set-limits", "demo", "--sandboxes=0"))
    page, client = (
        joined(open_page, live, "demo", "ledger@example.com", "finance"),
        live.new_workspace("demo"),
    )

    page.get_by_role("navigation", name="Month").get_by_role("link").first.click()
    page.locator("#range select").select_option("label:project")
    page.get_by_role("button", name="Show").click()
    dearer = page.locator("#changes tbody", has_text="Label").locator("tr:has(.urgent)").first
    label = dearer.locator(".name").inner_text()
    look(page, "billing-by-label")
    dearer.get_by_role("link", name="Budget for").click()

    page.get_by_label("Amount a month").fill("1000")
    page.get_by_role("button", name="Add budget").click()
    expect(page.locator("#budgets")).to_contain_text(label)

    # The demo has usage in this month too. The lowered budget leaves 20 seconds, at 0.00003 each.
    (spent,), (name, value) = (
        (each.spent for each in client.budgets() if each.label == label),
        label.split("="),
    )
    page.get_by_role("textbox", name=f"Budget for {label}").fill(str(spent + Decimal("0.0006")))
    free, capped = (
        Sandbox.create(client=client, size="1vcpu-2gb", labels={name: each}) for each in ("other", value)
    )
    page.get_by_role("button", name=f"Save the budget for {label}").click()
    eventually(lambda: Sandbox.get(capped.id, client=client).state == "stopped", seconds=60)

    for box in (capped, free):
        box.refresh()
    assert (capped.billed_seconds, capped.cost, free.state) == (20, Decimal("0.0006"), "running")
    assert label in capped.reason
    expect(page.locator("#budgets")).to_contain_text("reached")
    client.set_budget(None, label=label)


def test_the_editor_follows_the_disk_and_never_overwrites_it_unasked(page, live):
    box = live.create()
    box.upload("notes.txt", b"one\r\ntwo\r\n")
    box.upload("latin.txt", b"caf\xe9\n")
    page.goto(f"/w/main/sandboxes/{box.id}/files/?path=notes.txt")
    page.get_by_role("link", name="Open in the editor").click()
    expect(text := page.get_by_label("Contents of notes.txt")).to_contain_text("two")
    expect(screen := page.locator(".screen")).to_contain_text("/workspace#")

    screen.click()
    page.keyboard.type("sed -i s/one/first/ notes.txt; touch made\n")
    expect(text).to_contain_text("first")
    expect(page.locator("#file-tree li")).to_have_text(["latin.txt", "made", "notes.txt"])

    page.get_by_role("button", name="Find and replace").click()
    page.keyboard.type("two")
    page.get_by_role("textbox", name="Replace").press_sequentially("second")
    page.get_by_role("button", name="replace all").click()
    box.upload("notes.txt", b"theirs\r\n")
    page.keyboard.press("Control+s")
    expect(page.locator("#editor .notice")).to_contain_text("has changed in the sandbox")
    look(page, "editor-conflict")
    assert box.download("notes.txt") == b"theirs\r\n"
    page.get_by_role("button", name="Keep mine").click()
    eventually(lambda: box.download("notes.txt") == b"first\r\nsecond\r\n")

    page.get_by_role("button", name="latin.txt").click()
    expect(page.locator("#editor .notice")).to_contain_text("only read")


def test_a_colleague_watches_a_terminal_and_then_types_in_it(page, open_page, live):
    colleague = joined(open_page, live, "main", "pairing@example.com", "member")
    page.goto(f"/w/main/sandboxes/{live.create('private', only=['owner@localhost']).id}/terminal/")
    expect(screen := page.locator(".screen")).to_contain_text("/workspace#")

    def share(may_type):
        page.locator("#terminals summary").click()
        page.get_by_label("Show this terminal to").select_option("pairing@example.com")
        page.get_by_label("Let them type").set_checked(may_type)
        page.get_by_role("button", name="Show it").click()

    share(False)
    colleague.get_by_role("link", name="Watch").click()
    screen.click()
    page.keyboard.type("echo $((6 * 7))\n")
    expect(theirs := colleague.locator(".screen")).to_contain_text("42")
    look(colleague, "shared_terminal")

    with colleague.expect_navigation():
        share(True)
    expect(theirs).to_contain_text("42")
    # Only the owner's screen may answer this query for the cursor's place.
    colleague.keyboard.type("printf '\\e[6n'; read -sd R; read -st 1 -d R || echo answered $((0 + 1))\n")
    expect(screen).to_contain_text("answered 1")
    look(page, "terminal-shared")

    page.get_by_role("button", name="Stop sharing").click()
    expect(colleague.locator("#shared-notice")).to_contain_text("not shared with you any more")


def test_changes_commits_only_what_it_showed_and_pushes_it(page, live, project):
    live.client.add_repository(project.url, token=project.token, writable=True)
    box = live.create(repo=project.url, branch="mended", ttl="20m")
    box.upload("calc.py", project.FIXED)
    page.goto(f"/w/main/sandboxes/{box.id}/changes/")
    page.get_by_label("Commit message").fill("Mend add")

    box.upload("secret.env", "KEY=value")
    page.get_by_role("button", name="Commit and push").click()
    expect(page.locator("#commit")).to_contain_text("have changed since this page showed them")

    box.remove("secret.env")
    page.get_by_role("button", name="Commit and push").click()
    expect(page.get_by_text("Nothing has changed")).to_be_visible()
    assert project.read("calc.py", "mended").decode() == project.FIXED
