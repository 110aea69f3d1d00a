"""Repositories and tasks, in Chromium."""

from playwright.sync_api import expect

from sandglass import Sandbox


def test_a_repository_is_registered_and_a_task_followed_to_its_pull_request(page, live, project):
    page.goto("/w/main/workspace/repositories/")
    page.get_by_label("Address").fill(project.url)
    page.get_by_label("Token").fill("wrong")
    page.get_by_label("may push to its own branch").check()
    page.get_by_role("button", name="Register").click()
    expect(page.get_by_role("alert")).to_contain_text("answered 401")
    page.get_by_label("Token").fill(project.token)
    page.get_by_role("button", name="Register").click()
    expect(page.get_by_role("cell", name="Fetch and push")).to_be_visible()

    page.get_by_role("link", name="Tasks").click()
    page.get_by_role("link", name="New task").click()
    page.get_by_label("Repository").fill(project.url)
    line = 'echo "said $WORD"; until [ -e /tmp/go ]; do sleep .1; done; sed -i s/-/+/ calc.py'
    page.locator("[name=command]").fill(line)
    page.locator("[name=prompt]").fill("Mend <b>add</b>")
    page.get_by_label("Variables").fill("WORD='hello'")
    page.get_by_role("button", name="Start task").click()

    expect(page.locator("#live-output")).to_contain_text("said hello")
    Sandbox.list(client=live.client)[0].exec("touch /tmp/go")
    expect(page.locator(".diff .added")).to_contain_text("return a + b")
    expect(page.locator("#stored-output")).to_contain_text("said hello")
    expect(page.get_by_role("link", name="Pull request")).to_have_attribute("href", f"{project.url}/pulls/1")

    page.get_by_role("navigation", name="Main").get_by_role("link", name="Tasks").click()
    expect(page.get_by_role("row", name="Mend <b>add</b>")).to_contain_text("Succeeded")
