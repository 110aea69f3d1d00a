"""What an operator does on the Operations pages."""

from datetime import UTC, datetime
from decimal import Decimal
from importlib import import_module

import pytest
from django.apps import apps
from django.core.management import call_command

from billing.models import PriceList, Wallet
from billing.money import to_text
from billing.prices.lists import price_list_at
from billing.wallets import balance_of
from common.errors import ApiError
from sandboxes.lifecycle.actions import start_sandbox, stop_sandbox
from sandboxes.models import WorkspacePolicy
from tests.support.forms import form_on, submit
from tests.support.sandboxes import create
from tests.support.team import Api, browser_of
from workspaces.models import AuditEvent, User


@pytest.fixture
def operator(team):
    User.objects.filter(pk=team.outsider.user.pk).update(is_staff=True)
    return browser_of(team.outsider)


def test_a_new_size_is_priced_in_lists_to_come_too(clock, team, fake_host, operator):
    submit(
        operator,
        "/operations/prices/",
        "prices",
        **{"nanos_per_minute": "0.01", "starts_on": "2027-03-12", "size:1vcpu-2gb": "0.4×"},
    )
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

    operator.post("/operations/sizes/act", {"action": "retire", "size": "1vcpu-2gb"})

    assert (
        operator.post("/operations/sizes/act", {"action": "retire", "size": "2vcpu-8gb"}).status_code == 409
    )
    assert start_sandbox(actor=team.admin, sandbox=stopped).state == "running"
    with pytest.raises(ApiError, match="no size"):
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
        submit(operator, "/operations/workspaces/acme/", "limits", storage_gib=quota)
        assert WorkspacePolicy.objects.get(workspace=team.workspace).storage_quota_gib == (
            5 if quota else None
        )


def test_the_log_says_which_prices_changed(operator):
    submit(
        operator,
        "/operations/prices/",
        "prices",
        **{"nanos_per_minute": "0.0036", "storage_nanos": "0.08", "size:1vcpu-2gb": "0.4"},
    )

    detail = AuditEvent.objects.get(action="prices.change").detail
    assert detail == {"price_of_storage": "0.08", "multipliers": ["1vcpu-2gb=0.4"]}


def open_prices(operator, query=""):
    """Returns what sends the form as it is now, with some edits."""
    path = f"/operations/prices/{query}"
    form = form_on(operator, path, "prices")
    return lambda **edits: operator.post(path, form | edits).status_code


def terms_on(month, day):
    prices = price_list_at(datetime(2027, month, day, tzinfo=UTC))
    return to_text(prices.nanos_per_minute), to_text(prices.storage_nanos)


APRIL, MAY = {"starts_on": "2027-04-01"}, {"starts_on": "2027-05-01"}


def test_two_changes_for_one_day_both_hold(clock, operator):
    open_prices(operator)(nanos_per_minute="0.01", **APRIL)
    open_prices(operator)(storage_nanos="0.08", **APRIL)

    assert (terms_on(3, 31), terms_on(4, 1)) == (("0.0036", "0.05"), ("0.01", "0.08"))


def test_an_old_tab_saves_only_its_own_edits_and_overwrites_no_newer_price(clock, operator):
    old_tab = open_prices(operator)
    open_prices(operator)(nanos_per_minute="0.01")
    open_prices(operator)(nanos_per_minute="0.03", **APRIL)
    clock.advance(60)

    old_tab(storage_nanos="0.08")

    assert terms_on(3, 11) == ("0.01", "0.08")
    assert [
        old_tab(nanos_per_minute="0.02"),
        open_prices(operator)(nanos_per_minute="0.02", **APRIL),
        old_tab(),
    ] == [409, 409, 400]
    assert (terms_on(3, 11), terms_on(4, 1)) == (("0.01", "0.08"), ("0.03", "0.08"))


def test_a_scheduled_list_is_shown_whole_edited_and_cancelled(clock, operator):
    open_prices(operator)(nanos_per_minute="0.01", reads_included="77", **APRIL)
    open_prices(operator)(storage_nanos="0.08", **MAY)
    assert operator.get("/operations/prices/").text.count("77 free a month") == 2

    open_prices(operator, "?day=2027-04-01")(nanos_per_minute="0.02")
    assert (terms_on(3, 31), terms_on(5, 1)) == (("0.0036", "0.05"), ("0.02", "0.08"))

    operator.post("/operations/prices/2027-04-01/cancel")
    assert (terms_on(4, 1), terms_on(5, 1)) == (("0.0036", "0.05"), ("0.0036", "0.08"))
    assert AuditEvent.objects.get(action="prices.cancel").detail["changes"] == [
        "rate 0.02",
        "free amount of reads 77",
    ]

    clock.move_to(2027, 5, 1)
    operator.force_login(User.objects.get(is_staff=True))
    assert operator.post("/operations/prices/2027-05-01/cancel").status_code == 404


@pytest.mark.parametrize("order", [1, -1])
def test_changes_can_be_scheduled_in_any_order(clock, database, order):
    changes = [
        ["--storage=0.08"],
        ["--from=2027-04-01", "--rate=0.001"],
        ["--from=2027-05-01", "--rate=0.0036"],
    ]

    for arguments in changes[::order]:
        call_command("set_prices", *arguments)

    assert (terms_on(4, 1), terms_on(5, 1)) == (("0.001", "0.08"), ("0.0036", "0.08"))


def test_the_command_lists_and_cancels_what_is_scheduled(clock, database, capsys):
    call_command("set_prices", "--from=2027-04-01", "--multiplier=1vcpu-2gb=0.4")
    capsys.readouterr()

    call_command("set_prices")
    assert "From 2027-04-01, with 1vcpu-2gb 0.4×" in capsys.readouterr().out
    call_command("set_prices", "--cancel=2027-04-01")
    assert PriceList.objects.count() == 1


def test_the_migration_keeps_what_each_scheduled_list_changed(clock, database):
    call_command("set_prices", "--from=2027-04-01", "--rate=0.01", "--multiplier=1vcpu-2gb=0.4")
    PriceList.objects.update(changed=[])

    import_module("billing.migrations.0005_price_list_changes").note_changes(apps, None)
    call_command("set_prices", "--rate=0.02", "--storage=0.08", "--multiplier=1vcpu-2gb=0.3")

    assert terms_on(4, 1) == ("0.01", "0.08")
    assert PriceList.objects.latest("starts_at").sizes.get(size="1vcpu-2gb").multiplier == Decimal("0.4")


@pytest.mark.parametrize(
    "edits", [{"allowance": "500", "sandboxes": "999999999"}, {"allowance": "999999999", "sandboxes": "5"}]
)
def test_a_workspaces_form_saves_whole_or_not_at_all(team, operator, edits):
    path = "/operations/workspaces/acme/"
    stored = Wallet.objects.filter(pk=team.workspace.id).values_list(
        "allowance_minutes", "workspace__policy__max_running"
    )

    assert operator.post(path, edits).status_code == 400
    assert stored.get() == (2000, None)


def test_an_old_tab_leaves_a_newer_allowance(team, operator):
    path = "/operations/workspaces/acme/"
    form = form_on(operator, path, "limits")
    call_command("set_allowance", "acme", "500")

    operator.post(path, form | {"sandboxes": "5"})

    saved = form_on(operator, path, "limits")
    assert (saved["allowance"], saved["sandboxes"]) == ("500", "5")
