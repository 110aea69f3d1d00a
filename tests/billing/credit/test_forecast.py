"""What the pages say of credit and cost is true to the tariff."""

import re
from datetime import UTC, datetime

from django.urls import reverse

from billing.credit.forecast import credit_forecast
from billing.money import to_nanos
from billing.wallets import balance_of
from sandboxes.lifecycle.actions import stop_sandbox
from sandboxes.persistence.actions import make_persistent
from tests.support.sandboxes import create, fresh, pass_time
from tests.support.team import Team, browser_of


def test_credit_left_is_what_a_stop_would_leave(clock, team, fake_host):
    sandboxes = [create(team.admin, persistent=persistent) for persistent in (True, False)]
    pass_time(clock, 400, step=200)

    left = credit_forecast(team.admin).left
    for sandbox in sandboxes:
        stop_sandbox(actor=team.admin, sandbox=sandbox)

    assert left == balance_of(team.workspace).total == to_nanos("7.96")


def test_credit_lasts_to_the_end_of_the_last_hour_that_it_pays_for(clock, fake_host, settings):
    settings.ALLOWANCE_MINUTES, settings.WELCOME_CREDIT = 0, "0.60"
    team = Team.found()
    create(team.admin, persistent=True)
    clock.advance(100)

    assert credit_forecast(team.admin).lasts_seconds == 2 * 3600 - 100


def test_the_new_sandbox_page_promises_credit_back_only_where_it_comes(team, fake_host):
    ordinary, persistent = (
        browser_of(team.admin).get(reverse("new_sandbox", args=["acme"]) + query).text
        for query in ("", "?persistent=on")
    )

    assert ["comes back" in page for page in (ordinary, persistent)] == [True, False]
    assert ["costs at least $0.216" in page for page in (ordinary, persistent)] == [False, True]


def test_making_a_sandbox_persistent_asks_first_with_what_it_then_costs(clock, team, fake_host):
    sandbox = create(team.admin)
    clock.advance(100)

    page = browser_of(team.admin).get(f"/w/acme/sandboxes/{sandbox.id}/storage/").text
    make_persistent(actor=team.admin, sandbox=sandbox)

    assert re.search(r'id="persist"[^>]*hx-confirm[^>]*the present run to \$0\.216\.', page)
    assert fresh(sandbox).cost == to_nanos("0.216")


def test_a_sandbox_made_persistent_until_a_time_expires_then(clock, team, fake_host):
    sandbox = create(team.admin)
    clock.advance(100)

    make_persistent(actor=team.admin, sandbox=sandbox, ttl="2027-03-20T18:00Z")

    assert fresh(sandbox).expires_at == datetime(2027, 3, 20, 18, tzinfo=UTC)
