"""A drive's three meters, from its host's reports through the real ledger."""

import csv
import io
from dataclasses import replace
from decimal import Decimal

import pytest

from billing import sweeps as billing
from billing.models import Usage
from billing.prices.schedule import change_prices
from billing.wallets import balance_of
from common.errors import ApiError
from sandboxes import sweeps
from sandboxes.drives.actions import get_or_create_drive
from sandboxes.drives.models import Drive
from sandboxes.lifecycle.actions import stop_sandbox
from tests.support.money import body_of, post
from tests.support.sandboxes import create
from tests.support.team import OPERATOR, Api, browser_of

GB = 10**9


@pytest.fixture
def use(clock, team, fake_host):
    """Runs a sandbox that does this much to the drive, in no time."""
    get_or_create_drive(actor=team.admin, name="cache")

    def use(actor=team.admin, **counters):
        sweeps.sweep()
        sandbox = create(actor, mounts={"/data": "cache"}, labels={"team": "web"})
        vars(fake_host.runs[sandbox.run_id].mounts[0]).update(counters)
        sweeps.sweep()
        sweeps.sweep()
        stop_sandbox(actor=team.admin, sandbox=sandbox)

    return use


def by_meter(team, month):
    usage = Api(team.finance).call("GET", f"/billing/usage?month={month}").json()
    return {total["key"]: (Decimal(total["quantity"]), total["amount"]) for total in usage["by_meter"]}


@pytest.mark.parametrize(("month", "days", "step_hours"), [(4, 30, 7), (5, 31, 31 * 24)])
def test_ten_gb_for_a_month_a_thousand_read_and_ten_written_cost_2_04(
    clock, team, use, month, days, step_hours
):
    clock.move_to(2027, month, 1)
    use(used_bytes=10 * GB, read_bytes=1000 * GB, written_bytes=10 * GB)
    for _ in range(days * 24 // step_hours):
        clock.advance(step_hours * 3600)
        billing.charge_storage()
    clock.move_to(2027, month + 1, 1, 2)

    client, name = Api(team.finance), f"2027-{month:02}"
    statement = client.call("GET", f"/billing/statements/{name}").json()
    assert (statement["charged"], bool(statement["closed_at"])) == ("2.04", True)
    assert {
        line["description"]: line["exact"] for line in statement["lines"] if line["section"] == "usage"
    } == {
        "Storage, 10.000 GB-month": "-0.50",
        "Drive reads, 1,000.000 GB": "-1.50",
        "Drive writes, 10.000 GB": "-0.04",
    }
    for format, column in (("csv", "amount"), ("focus", "EffectiveCost")):
        text = body_of(client.call("GET", f"/billing/export?month={name}&format={format}")).decode(
            "utf-8-sig"
        )
        usage = [
            row for row in csv.DictReader(io.StringIO(text)) if row.get("ChargeCategory", "Usage") == "Usage"
        ]
        assert sum(Decimal(row[column]) for row in usage) == Decimal("2.04")


def test_each_figure_leads_to_its_rows(team, use):
    use(read_bytes=1000 * GB)
    page, drive = browser_of(team.finance), Drive.objects.get()

    for query in (
        "by=meter&key=reads",
        "by=line&key=reads",
        f"by=sandbox&key={drive.id}",
        "by=label&key=team%3Dweb",
    ):
        assert b"1,000.000000 GB" in page.get(f"/w/acme/billing/usage/?{query}").content
    assert b"cache (drive)" in page.get("/w/acme/billing/").content


def test_what_is_included_is_free_each_month(clock, team, use):
    change_prices(operator=OPERATOR, reads_included=600)
    for _ in range(2):
        use(read_bytes=500 * GB)
    clock.move_to(2027, 4, 2)
    use(read_bytes=500 * GB)

    assert [by_meter(team, month)["reads"] for month in ("2027-03", "2027-04")] == [
        (1000, "0.60"),
        (500, "0.00"),
    ]


def test_traffic_counts_against_a_spend_cap_and_storage_against_the_budget(clock, team, use):
    capped = Api(team.admin, spend_cap=Decimal(1))
    use(replace(team.admin, token=capped.token), read_bytes=700 * GB, used_bytes=100 * GB)
    assert capped.call("POST", "/sandboxes", {}).json()["code"] == "spend_cap_reached"

    Api(team.owner).call("PUT", "/billing/budget", {"amount": "2"})
    clock.advance(10 * 86400)
    billing.charge_storage()
    sweeps.sweep()
    with pytest.raises(ApiError, match="budget"):
        create(team.admin)


def test_what_cannot_be_paid_is_owed_blocks_starts_and_is_paid_first(clock, team, fake_host, use):
    use(used_bytes=310 * GB, written_bytes=2050 * GB)
    assert balance_of(team.workspace).available == 0
    clock.advance(4 * 86400)
    billing.charge_storage()
    sweeps.sweep()

    assert balance_of(team.workspace).arrears == 2 * 10**9
    for attempt in (lambda: create(team.admin), lambda: get_or_create_drive(actor=team.admin, name="more")):
        with pytest.raises(ApiError, match=r"owes \$2.00"):
            attempt()
    assert fake_host.stored

    post(team.workspace, "grant", "5")
    assert (balance_of(team.workspace).arrears, balance_of(team.workspace).available) == (0, 3 * 10**9)
    assert create(team.admin).state == "running"
    assert not Usage.objects.filter(late=True).exists()


def test_the_drives_page_shows_traffic_before_it_is_charged(team, fake_host, use):
    sandbox = create(team.admin, mounts={"/data": "cache"})
    counters = fake_host.runs[sandbox.run_id].mounts[0]

    for written, shown in ((4000, "4\xa0kB"), (300 * 10**6, "300\xa0MB")):
        counters.written_bytes = written
        sweeps.sweep()
        assert shown in browser_of(team.admin).get("/w/acme/drives/cache/").text
    assert "writes" not in by_meter(team, "2027-03")

    stop_sandbox(actor=team.admin, sandbox=sandbox)
    assert by_meter(team, "2027-03")["writes"][0] == Decimal("0.3")
