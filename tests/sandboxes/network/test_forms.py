"""A network form that was left open never overwrites a newer policy."""

import pytest

from sandboxes.models import WorkspacePolicy
from sandboxes.network import views as network_views
from sandboxes.network.actions import set_default_network, set_network
from sandboxes.network.policies import parse_policy
from sandboxes.rules import views as rules_views
from tests.support.forms import form_on, submit
from tests.support.sandboxes import create, fresh
from tests.support.team import browser_of

TAB = "/w/acme/sandboxes/box/network/"
DEFAULT = "/w/acme/workspace/rules/"
NEWER = parse_policy(None, ["newer.test"])


@pytest.fixture(params=["before the request", "after the form's own check"])
def meanwhile(request, monkeypatch):
    """Has a colleague make a change, at one of those two moments."""

    def meanwhile(action, change):
        if request.param == "before the request":
            change()
        else:
            views = network_views if action == "set_network" else rules_views
            original = getattr(views, action)
            monkeypatch.setattr(views, action, lambda **options: (change(), original(**options))[1])

    return meanwhile


def test_a_sandboxs_policy(team, fake_host, meanwhile):
    sandbox, browser = create(team.admin, name="box", allow=["older.test"]), browser_of(team.admin)
    form = form_on(browser, TAB, "sandbox-network")
    meanwhile("set_network", lambda: set_network(actor=team.owner, sandbox=sandbox, policy=NEWER))

    answer = browser.post(f"{TAB}change", form | {"network": "open"})

    assert "nothing was saved" in answer.text
    assert fresh(sandbox).network == NEWER.model_dump()
    assert fake_host.runs[sandbox.run_id].spec.network == NEWER


def test_the_workspaces_default(team, meanwhile):
    browser = browser_of(team.admin)
    form = form_on(browser, DEFAULT, "default-network")
    meanwhile(
        "set_default_network", lambda: set_default_network(actor=team.owner, policy=NEWER, enforced=True)
    )

    answer = browser.post(DEFAULT, form | {"network": "none"})

    stored = WorkspacePolicy.objects.get(pk=team.workspace.id)
    assert "nothing was saved" in answer.text
    assert (stored.network, stored.network_enforced) == (NEWER.model_dump(), True)


def test_a_current_form_saves_and_ignores_a_list_that_is_hidden(team, fake_host):
    sandbox, browser = create(team.admin, name="box", allow=["a.test", "b.test"]), browser_of(team.admin)

    submit(browser, DEFAULT, "default-network", network="allow", allow="a.test\r\nc.test", enforced="on")
    submit(browser, TAB, "sandbox-network", network="")

    assert fresh(sandbox).network is None
    assert fake_host.runs[sandbox.run_id].spec.network.allow == ["a.test", "c.test"]
