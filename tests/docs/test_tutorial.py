"""Follows the tutorial in Chromium. If SCREENSHOTS names a folder, the tutorial's pictures are saved there."""

import os
import re
from pathlib import Path

import pytest
from playwright.sync_api import expect, sync_playwright

from tests.docs.manual import follows
from tests.support.chromium import launch_chromium
from tests.support.host_daemon import BACKENDS
from tests.support.live import PASSWORD, Live
from workspaces.members.forms import InviteForm

expect.set_options(timeout=30_000)


class Tutorial:
    """Keeps the page and this test in step: both have to name the same controls and pictures."""

    def __init__(self, page):
        self._text = " ".join(page.path.read_text().split())
        self._labels = set(re.findall(r"\*\*(.+?)\*\*", self._text))
        self._pictures = {Path(link).stem for link in page.links if link.startswith("images/")}
        self.unused = self._labels | self._pictures

    def label(self, label):
        assert label in self._labels, f"The tutorial does not name **{label}**."
        self.unused.discard(label)
        return label

    def code(self, text):
        assert f"`{text}`" in self._text, f"The tutorial does not have `{text}`."
        return text

    def picture(self, name):
        assert name in self._pictures, f"The tutorial does not show images/{name}.png."
        self.unused.discard(name)
        return f"{name}.png"


class Window:
    """One person's browser window. It finds controls by the words that the tutorial uses for them."""

    def __init__(self, tab, tutorial):
        self.tab, self._tutorial = tab, tutorial

    def open(self, label):
        with self.tab.expect_navigation():
            self.tab.get_by_role("link", name=self._tutorial.label(label), exact=True).first.click()

    def open_item(self, name):
        with self.tab.expect_navigation():
            self.tab.get_by_role("link", name=self._tutorial.code(name)).first.click()

    def press(self, label):
        name = re.compile(rf"^\s*{self._tutorial.label(label)}\b")
        self.tab.get_by_role("button", name=name).click()

    def select(self, label):
        self.tab.get_by_role("radio", name=re.compile(rf"^\s*{self._tutorial.label(label)}\b")).check()

    def choose(self, menu, label):
        self.tab.get_by_role("combobox", name=menu, exact=True).select_option(self._tutorial.label(label))

    def field(self, label):
        return self.tab.get_by_role("textbox", name=re.compile(rf"^\s*{self._tutorial.label(label)}\b"))

    def enter(self, label, text):
        self.field(label).fill(self._tutorial.code(text))

    def type_line(self, line):
        self.tab.keyboard.type(f"{self._tutorial.code(line)}\n")

    def sees(self, label):
        expect(self.tab.get_by_text(self._tutorial.label(label), exact=True).first).to_be_visible()

    def sees_output(self, text):
        expect(self.tab.get_by_role("main")).to_contain_text(self._tutorial.code(text))

    def take_picture(self, name):
        file_name = self._tutorial.picture(name)
        if folder := os.environ.get("SCREENSHOTS"):
            self.tab.mouse.move(0, 0)
            self.tab.evaluate("scrollTo(0, 0)")
            self.tab.screenshot(path=Path(folder, file_name), animations="disabled")


@pytest.fixture
def live():
    """A new installation, as the tutorial assumes."""
    options = ["--owner=admin@example.com"]
    with Live(BACKENDS[-1], options=options, SANDGLASS_WARM_SANDBOXES="0") as installation:
        yield installation


@pytest.fixture
def tutorial(page):
    return Tutorial(page)


@pytest.fixture
def open_window(live, tutorial):
    errors = []

    def open_window(link):
        tab = chromium.new_page(viewport={"width": 1360, "height": 740}, locale="en-GB", timezone_id="UTC")
        tab.on("pageerror", errors.append)
        tab.goto(link)
        return Window(tab, tutorial)

    with sync_playwright() as playwright:
        chromium = launch_chromium(playwright)
        yield open_window
    assert not errors


def invite(admin, email, role):
    admin.enter("Invite people", email)
    admin.choose("Role", role)
    admin.press("Make invitation links")
    notice = admin.tab.get_by_role("status").filter(has_text=email).filter(has_text="/join/")
    return re.search(r"http\S+/join/[\w-]+", notice.inner_text())[0]


def join(window):
    window.field("Choose a password").fill(PASSWORD)
    with window.tab.expect_navigation():
        window.press("Create your account")
    return window


def create_a_sandbox(admin):
    admin.open("Sandboxes")
    admin.open("New sandbox")
    admin.enter("Name", "checkout")
    admin.select("1 vCPU")
    admin.enter("Labels", "team=web")
    admin.sees_output("team=web")
    admin.take_picture("new-sandbox")
    admin.press("Create sandbox")
    admin.sees("Running")


def work_in_a_terminal(member):
    member.open_item("checkout")
    member.open("Terminal")
    expect(member.tab.get_by_role("main")).to_contain_text("/workspace#")
    member.type_line("""echo 'print("Total:", 3 * 14)' > total.py""")
    member.type_line("python3 total.py")
    member.sees_output("Total: 42")
    member.take_picture("terminal")


def look_at_a_server(member, tutorial):
    member.type_line("python3 -m http.server 8000")
    expect(member.tab.get_by_role("main")).to_contain_text("Serving HTTP")
    member.open("Ports")
    member.tab.locator("#port-8000").get_by_text(tutorial.label("Expose")).click()
    with member.tab.expect_popup() as popup:
        member.tab.locator("#port-8000 a").click()
    expect(popup.value.get_by_role("link", name=tutorial.code("total.py"))).to_be_visible()
    popup.value.close()


def edit_and_run(member, tutorial):
    member.open("Files")
    member.open_item("total.py")
    member.tab.get_by_label("Contents").fill(tutorial.code('print("Total:", 5 * 14)'))
    with member.tab.expect_response(lambda response: response.request.method == "POST"):
        member.press("Save")

    member.open("Commands")
    member.tab.get_by_role("textbox", name="Command").fill(tutorial.code("python3 total.py"))
    member.press("Run")
    member.sees_output("Total: 70")
    expect(member.tab.get_by_role("region", name="Output")).to_contain_text("Exit 0")
    member.take_picture("command")


def check_the_cost(finance):
    finance.sees("Billing")
    finance.sees("By label")
    finance.sees_output("team=web")
    finance.enter("Monthly budget", "50")
    finance.press("Set")
    expect(finance.tab.get_by_role("main")).to_contain_text("of $50.00")


def close_a_month(finance, tutorial):
    finance.tab.reload()
    finance.tab.get_by_title("Switch workspace").click()
    finance.open_item("demo")
    finance.take_picture("billing")

    finance.open("Statements")
    closed_months = finance.tab.locator("tbody tr").filter(has_not_text="open")
    with finance.tab.expect_navigation():
        closed_months.get_by_role("link").first.click()
    finance.take_picture("statement")

    with finance.tab.expect_download() as download:
        finance.tab.get_by_role("link", name=tutorial.label("CSV")).click()
    assert "unit-tests" in download.value.path().read_text()


@follows("docs/tutorial.md")
def test_the_tutorial(live, reader, tutorial, open_window):
    admin = open_window(re.search(r"http\S+/sign-in/\S+", live.announcement)[0])
    admin.press("Continue")
    admin.open("Workspace")
    # This installation sends no email, so its page lacks the box that the tutorial names.
    tutorial.label(InviteForm.base_fields["links"].label)
    members_link = invite(admin, "member@example.com", "Member")
    finances_link = invite(admin, "finance@example.com", "Finance")
    admin.open("Workspace")
    admin.take_picture("invitations")
    create_a_sandbox(admin)

    member = join(open_window(members_link))
    work_in_a_terminal(member)
    look_at_a_server(member, tutorial)
    edit_and_run(member, tutorial)

    admin.press("Stop")
    admin.sees("Stopped")

    finance = join(open_window(finances_link))
    check_the_cost(finance)
    reader.environment["SANDGLASS_DATA"] = str(live.data)
    reader.follow()
    close_a_month(finance, tutorial)

    assert not tutorial.unused
