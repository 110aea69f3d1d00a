"""What an operator does on the Operations pages."""

import pytest

from billing.credit.wallets import balance_of
from common.refusals import Refusal
from sandboxes.actions.lifecycle import start_sandbox, stop_sandbox
from sandboxes.models import Rules
from tests.support.sandboxes import create
from tests.support.team import Api, browser_of
from workspaces.models import AuditEvent, User


@pytest.fixture
def operator(team):
    User.objects.filter(pk=team.outsider.user.pk).update(is_staff=True)
    return browser_of(team.outsider)


def test_a_new_size_is_priced_in_lists_to_come_too(clock, team, fake_host, operator):
    operator.post("/operations/prices/", {"rate": "0.01", "from": "2027-03-12", "size:1vcpu-2gb": "0.4×"})
    operator.post("/operations/sizes", {"vcpus": "1", "memory_gb": "1", "multiplier": "0.25"})

    def prices():
        return [
            size["price_per_hour"] for size in Api(team.admin).call("GET", "/sandboxes").json()["sizes"][:2]
        ]

    assert prices() == ["0.054", "0.108"]
    clock.move_to(2027, 3, 12)
    assert prices() == ["0.15", "0.24"]


def test_a_retired_size_is_not_offered_and_its_sandboxes_still_start(team, fake_host, operator):
    stopped = stop_sandbox(actor=team.admin, sandbox=create(team.admin, size="1vcpu-2gb"))

    operator.post("/operations/sizes", {"retire": "1vcpu-2gb"})

    assert operator.post("/operations/sizes", {"retire": "2vcpu-8gb"}).status_code == 409
    assert start_sandbox(actor=team.admin, sandbox=stopped).state == "running"
    with pytest.raises(Refusal, match="no size"):
        create(team.admin, size="1vcpu-2gb")


def test_a_grant_is_posted_once_and_is_in_both_logs(team, operator):
    for _ in range(2):
        operator.post(
            "/operations/credit/",
            {"workspace": "acme", "kind": "grant", "amount": "1,000", "reference": "I-1"},
        )

    (event,) = Api(team.owner).call("GET", "/audit?action=credit").json()["events"]
    assert balance_of(team.workspace).prepaid == 1001 * 10**9
    assert (event["actor"], event["by_operator"], event["address"]) == (
        "outsider@example.com",
        True,
        "127.0.0.1",
    )
    assert b"I-1" in operator.get("/operations/log/").content


def test_an_emptied_limit_goes_back_to_the_default(team, operator):
    for quota in ("5", ""):
        operator.post("/operations/workspaces/acme/", {"storage_gib": quota})
        assert Rules.objects.get(workspace=team.workspace).storage_quota_gib == (5 if quota else None)


def test_the_log_says_which_prices_changed(operator):
    operator.post("/operations/prices/", {"rate": "0.0036", "storage": "0.08", "size:1vcpu-2gb": "0.4"})

    detail = AuditEvent.objects.get(action="prices.change").detail
    assert detail == {"price_of_storage": "0.08", "multipliers": ["1vcpu-2gb=0.4"]}


def test_a_change_says_when_a_later_list_will_undo_it(clock, operator):
    operator.post("/operations/prices/", {"rate": "0.01", "from": "2027-04-01"})

    assert (
        "1 April 2027 keeps its own"
        in operator.post("/operations/prices/", {"rate": "0.02"}, follow=True).text
    )
