"""What every form gets from the shared code: one effect for a repeated request, errors in place, no lost update."""

import re
from pathlib import Path

import pytest
from django.http import QueryDict

from sandboxes.create.forms import NewSandboxForm
from sandboxes.sharing.actions import set_access
from tests.support.forms import form_on, submit
from tests.support.races import at_once
from tests.support.sandboxes import create, fresh
from tests.support.team import browser_of
from workspaces.members.actions import remove_member
from workspaces.models import ApiToken, IdempotentRequest

TOKENS = "/account/tokens/"
ACCESS = "/w/acme/sandboxes/box/access/"


def secret_in(response):
    return re.search(r"sgl_\w{48}", response.text)[0]


def test_a_form_that_is_sent_several_times_at_once_has_one_effect_and_one_answer(team):
    browsers = [browser_of(team.admin) for _ in range(4)]
    form = form_on(browsers[0], TOKENS, "new-token") | {"name": "ci"}

    answers = at_once(*(lambda browser=browser: browser.post(TOKENS, form) for browser in browsers))

    assert ApiToken.objects.count() == 1
    assert len({secret_in(answer) for answer in answers}) == 1


def test_the_same_key_with_other_content_or_from_another_person_is_a_new_request(team):
    admin, owner = browser_of(team.admin), browser_of(team.owner)
    form = form_on(admin, TOKENS, "new-token") | {"name": "ci"}

    answers = [admin.post(TOKENS, form), admin.post(TOKENS, form | {"name": "cd"}), owner.post(TOKENS, form)]

    assert len({secret_in(answer) for answer in answers}) == 3


def test_a_failure_is_not_remembered(team):
    answer = submit(browser_of(team.admin), TOKENS, "new-token", name="ci", spend_cap="lots")

    assert answer.status_code == 400
    assert not IdempotentRequest.objects.exists()


def test_without_htmx_the_form_comes_back_with_every_error_and_what_was_typed(team):
    answer = submit(browser_of(team.admin), TOKENS, "new-token", name="", spend_cap='<b>"lots"')

    assert "Fill this in." in answer.text
    assert "is not an amount" in answer.text
    assert 'value="&lt;b&gt;&quot;lots&quot;"' in answer.text
    assert "<b>" not in answer.text


def test_an_actions_error_goes_to_the_field_that_it_names(team, fake_host):
    browser = browser_of(team.admin)
    submit(browser, "/w/acme/drives/", "new-drive", name="cache", size_gib="5")

    answer = submit(browser, "/w/acme/drives/", "new-drive", name="cache", size_gib="6", htmx=True)

    assert answer.status_code == 409
    assert re.search('data-field="name"[^>]*>The drive cache exists', answer.text)


@pytest.fixture
def old_tab(team, fake_host):
    """The Access form as it was before an owner restricted the sandbox."""
    sandbox, browser = create(team.admin, name="box"), browser_of(team.admin)
    form = form_on(browser, ACCESS, "sharing")
    set_access(actor=team.owner, sandbox=sandbox, only=[])
    return sandbox, lambda **edits: browser.post(ACCESS, form | edits)


def test_an_old_tab_saves_only_what_was_edited_in_it(old_tab):
    sandbox, save = old_tab

    assert save(start_on_connect="on").status_code == 302
    assert (fresh(sandbox).sharing.is_restricted, fresh(sandbox).sharing.start_on_connect) == (True, True)


def test_an_old_tab_saves_nothing_if_an_edit_conflicts(old_tab):
    sandbox, save = old_tab

    answer = save(who="only", only="member@example.com", start_on_connect="on")

    assert answer.status_code == 409
    assert (fresh(sandbox).sharing.members.count(), fresh(sandbox).sharing.start_on_connect) == (0, False)


def test_a_field_that_does_not_apply_is_not_validated(old_tab):
    _, save = old_tab

    assert save(who="everyone", only="nobody@example.com").status_code == 302


@pytest.mark.parametrize("shown", ["", "[]", "{", '{"who": {"a": 1}, "only": 5, "start_on_connect": []}'])
def test_damaged_first_values_change_nothing(old_tab, shown):
    sandbox, save = old_tab

    assert save(shown=shown).status_code in (400, 409)
    assert fresh(sandbox).sharing.is_restricted


def test_only_the_shared_code_reads_a_request_by_hand():
    root = Path(__file__).parents[3]
    folders = ("billing", "common", "portal", "sandboxes", "templates", "workspaces")
    sources = [
        path for folder in folders for path in (root / folder).rglob("*") if path.suffix in (".py", ".html")
    ]

    readers = {
        str(path.relative_to(root)) for path in sources if re.search(r"\.(POST|GET)\b", path.read_text())
    }

    assert readers == {
        "portal/api/strict_routes.py",
        "portal/middleware/bodies.py",
        "templates/parts/pager.html",
        "workspaces/web/forms.py",
        "workspaces/web/pages.py",
        "workspaces/web/submissions.py",
    }


def test_an_edit_that_happens_to_match_half_of_a_newer_change_is_still_a_conflict(team, fake_host):
    sandbox, browser = create(team.admin, name="box", only=["member@example.com"]), browser_of(team.admin)
    form = form_on(browser, ACCESS, "sharing")
    set_access(actor=team.owner, sandbox=sandbox, only="everyone")

    assert browser.post(ACCESS, form | {"only": []}).status_code == 409


def test_an_old_response_is_not_given_to_someone_who_has_lost_access_since(clock, team):
    browser = browser_of(team.admin)
    form = form_on(browser, "/w/acme/workspace/", "invite") | {"emails": "new@example.com"}
    assert browser.post("/w/acme/workspace/", form).status_code < 400

    remove_member(actor=team.owner, email="admin@example.com")
    clock.advance(301)

    assert browser.post("/w/acme/workspace/", form).status_code == 404


def test_a_secret_reaches_neither_an_error_page_nor_an_address(team, fake_host):
    browser, new = browser_of(team.admin), "/w/acme/new-sandbox/"

    pages = [
        submit(browser, "/w/acme/workspace/repositories/", "new-repository", private_key="hunter2"),
        submit(browser, new, "new-sandbox", name="a b", env="KEY=hunter2"),
    ]
    form = NewSandboxForm(QueryDict("repo=https://me:hunter2@example.com/a/b&name=box"), actor=team.admin)

    assert [
        (page.status_code, "hunter2" in page.text, "no-store" in page["Cache-Control"]) for page in pages
    ] == [(400, False, True)] * 2
    assert "name=box" in form.query_string()
    assert "hunter2" not in form.query_string()
