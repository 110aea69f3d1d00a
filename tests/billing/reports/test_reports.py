"""The page, the statement, the exports and the ledger tell one story."""

import html
import json
import re
from datetime import date
from decimal import Decimal

import pytest
from django.core.management import call_command
from django.db.models import Sum

from billing.models import Entry, Usage
from billing.money import to_text
from billing.reports import exports
from common.errors import ApiError
from tests.support.forms import form_on
from tests.support.money import body_of, post, rows_of, spend
from tests.support.team import Api, browser_of
from workspaces.models import User, Workspace


@pytest.fixture
def march(clock, team, monkeypatch):
    """A closed month in which every line has a fraction of a cent."""
    monkeypatch.setattr(exports, "BATCH_ROWS", 3)
    post(team.workspace, "grant", "10.004", "INV-1")
    post(team.workspace, "adjustment", "-0.333")
    for size, labels in [
        ("1vcpu-2gb", {"team": 'Café, "Zoë"'}),
        ("2vcpu-8gb", {"team": "=1+1"}),
        ("4vcpu-16gb", {}),
    ]:
        spend(clock, team.workspace, 2077, size, labels=labels, creator="+plus@example.com")
        clock.advance(86400)
    clock.move_to(2027, 4, 3)
    spend(clock, team.workspace, 50)
    return Api(team.finance)


def test_page_statement_exports_and_ledger_give_one_total(team, march):
    spent = Entry.objects.filter(account__kind="spent", posting__month=date(2027, 3, 1)).aggregate(
        total=Sum("amount")
    )
    exported = json.loads(body_of(march.call("GET", "/billing/export?format=json&month=2027-03")))["usage"]
    page = browser_of(team.finance).get("/w/acme/billing/?month=2027-03").text

    totals = [
        to_text(int(spent["total"])),
        re.search(r'id="spent"[^>]*title="\$([\d.]+)"', page)[1],
        march.call("GET", "/billing/usage?month=2027-03").json()["total"],
        march.call("GET", "/billing/statements/2027-03").json()["charged"],
        sum(Decimal(row["amount"]) for row in rows_of(march, "month=2027-03")),
        sum(Decimal(row["amount"]) for row in exported),
        sum(
            Decimal(row["EffectiveCost"])
            for row in rows_of(march, "format=focus&from=2027-03-01&to=2027-03-31")
            if row["ChargeCategory"] == "Usage"
        ),
    ]

    assert set(map(Decimal, totals)) == {2077 * Decimal("3.5") * Decimal("0.00006")}


def test_statements_add_up_in_cents_and_follow_on(march):
    closed, still_open = (march.call("GET", f"/billing/statements/2027-0{month}").json() for month in (3, 4))

    for statement in (closed, still_open):
        shown = [
            statement["opening"],
            statement["rounding"],
            *(line["amount"] for line in statement["lines"]),
        ]
        assert all(re.fullmatch(r"-?\d+\.\d\d", amount) for amount in shown)
        assert sum(map(Decimal, shown)) == Decimal(statement["closing"])
    assert sum(Decimal(line["amount"]) for line in closed["lines"] if line["section"] == "usage") == Decimal(
        "-0.44"
    )
    assert {line["section"] for line in closed["lines"]} == {"credit", "usage", "adjustment", "expiry"}
    assert (closed["closing"], still_open["opening"], still_open["closed_at"]) == ("10.67", "10.67", None)


def test_the_csv_keeps_accents_and_has_no_live_formula(march):
    rows = rows_of(march, "month=2027-03")

    assert body_of(march.call("GET", "/billing/export")).startswith(b"\xef\xbb\xbf")
    assert {row["label:team"] for row in rows} == {'Café, "Zoë"', "'=1+1", ""}
    assert not [cell for row in rows for cell in row.values() if cell[:1] in tuple("=+-@")]


def test_every_figure_on_the_page_leads_to_rows_that_add_up_to_it_and_export_alone(team, march):
    browser = browser_of(team.finance)
    pages = (
        browser.get("/w/acme/billing/?month=2027-03").text
        + browser.get("/w/acme/billing/totals/?month=2027-03&by=meter").text
        + browser.get("/w/acme/billing/statements/2027-03/").text
    )
    links = {
        html.unescape(link)
        for link in re.findall(r'href="(/w/acme/billing/usage/[^"]*(?:by|from)=[^"]*)"', pages)
    }

    assert {re.search(r"by=(\w+)|from", link)[1] or "day" for link in links} == {
        "meter",
        "day",
        "sandbox",
        "size",
        "person",
        "label",
        "line",
    }
    for link in links:
        context = browser.get(link).context
        assert sum(row.amount for row in context["page"].rows) == context["total"] > 0
        export = browser.get("/w/acme/billing/export", form_on(browser, link, "export") | {"format": "json"})
        exported = [row["amount"] for row in json.loads(body_of(export))["usage"]]
        assert sorted(exported) == sorted(to_text(row.amount) for row in context["page"].rows)


@pytest.mark.parametrize(
    "query",
    ["month=March", "month=2031-01", "from=2027-02-30", "from=2027-03-02&to=2027-03-01", "format=xlsx"],
)
def test_a_bad_range_is_refused_before_the_download(march, query):
    assert march.call("GET", f"/billing/export?{query}").json()["code"] in ("invalid", "not_found")


def test_an_export_takes_one_total_as_it_is_typed(march):
    spent = {row["size"] for row in rows_of(march, "month=2027-03&by=size&key=4VCPU-16GB")}

    assert spent == {"4vcpu-16gb"}
    assert "could be" in march.call("GET", "/billing/export?by=sandbox&key=box").json()["message"]


def test_an_unknown_filter_or_value_is_refused(team, march):
    selections = ["by=colour&key=red", "key=compute", "by=day&key=soon", "by=label&key=%00"]
    selections += [f"by={by}&key=nope" for by in ("meter", "size", "sandbox", "person", "label", "line")]
    pages = [f"billing/{page}?{query}" for page in ("usage/", "export") for query in selections]
    pages += ["billing/ledger/?kind=grnat", "billing/totals/?by=colour", "sandboxes/?state=runing"]
    pages += ["sandboxes/?sort=colour", "sandboxes/?during=today", "sandboxes/?labels=team=web"]
    pages += [f"{page}?label=team=web" for page in ("billing/usage/", "billing/export")]
    browser = browser_of(team.owner)

    assert [page for page in pages if browser.get(f"/w/acme/{page}").status_code != 400] == []
    assert {march.call("GET", f"/billing/export?{query}").status_code for query in selections} == {400}


def test_the_ledger_gives_what_takes_credit_out_a_sign(clock, team):
    post(team.workspace, "grant", "10")
    post(team.workspace, "adjustment", "-3.20")
    post(team.workspace, "refund", "2")
    spend(clock, team.workspace, 100)

    page = browser_of(team.finance).get("/w/acme/billing/ledger/").text
    shown = re.findall(r'<td class="number[^>]*>([^<]*)<', page)
    postings = Api(team.finance).call("GET", "/billing/ledger").json()["postings"]

    assert {"+$10.00000", "−$3.20000", "−$2.00000", "−$0.00600", "$0.05400 moved"} <= set(shown)
    assert sum(Decimal(posting["change"]) for posting in postings) == Decimal("12.994")


def test_the_operator_posts_a_reference_once_and_cannot_overdraw(team, capsys):
    for _ in range(2):
        call_command("credit", "grant", "acme", "$1,000.50", reference="INV-7")
    call_command("credit", "refund", "acme", "0.50", reference="INV-7")

    assert Api(team.finance).call("GET", "/billing/balance").json()["prepaid"] == "1001.00"
    for arguments, words in [
        (("grant", "5"), "was used for"),
        (("adjust", "-2000"), "neither spent"),
        (("grant", "1,50"), "not an amount"),
    ]:
        with pytest.raises(ApiError, match=words):
            call_command("credit", arguments[0], "acme", arguments[1], reference="INV-7", reason="Because")
    call_command("verify_ledger")
    assert "The ledger verifies" in capsys.readouterr().out


@pytest.mark.thorough
def test_the_demo_has_three_closed_months_in_a_workspace_of_its_own(clock, team):
    User.objects.filter(pk=team.owner.user.pk).update(is_staff=True)

    call_command("demo")

    statements = (
        Api(team.owner)
        .call("GET", "/billing/statements", **{"Sandglass-Workspace": "demo"})
        .json()["statements"]
    )
    assert [statement["month"] for statement in statements] == ["2027-02", "2027-01", "2026-12"]
    assert all(Decimal(statement["charged"]) > 1 for statement in statements)
    assert not Usage.objects.exclude(wallet_id=Workspace.objects.get(name="demo").id).exists()
    assert "This is a demo workspace" in browser_of(team.owner).get("/w/demo/billing/").text
