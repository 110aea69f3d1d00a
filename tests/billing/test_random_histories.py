"""Whatever happens, in whatever order, the real ledger agrees with a plain model of the rules.

The model has no accounts and no postings. It counts each second by itself, in exact fractions.
"""

import contextlib
import math
from collections import Counter
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from decimal import Decimal
from fractions import Fraction

import pytest
from django.db import transaction
from django.utils import timezone
from hypothesis import HealthCheck, settings
from hypothesis import strategies as st
from hypothesis.stateful import (
    RuleBasedStateMachine,
    invariant,
    precondition,
    rule,
    run_state_machine_as_test,
)

from billing.ledger.verification import find_faults
from billing.metering import holds
from billing.prices.schedule import change_prices
from billing.reports.usage import Month
from billing.wallets import balance_of, current_wallet
from common.errors import ApiError
from tests.conftest import empty_database
from tests.support.money import begin, post
from tests.support.team import OPERATOR
from workspaces.accounts.actions import ensure_user
from workspaces.accounts.workspaces import create_workspace

ALLOWANCE_MINUTES = 40
NEVER = datetime.max.replace(tzinfo=UTC)


def month_of(moment):
    return moment.date().replace(day=1)


def end_of(month):
    return datetime(month.year + month.month // 12, month.month % 12 + 1, 1, tzinfo=UTC)


@dataclass(eq=False)
class Pot:
    is_prepaid: bool
    expires_at: datetime
    number: int
    free: int

    @property
    def turn(self):
        return self.is_prepaid, self.expires_at, self.number


@dataclass
class ModelRun:
    hold: object
    began: datetime
    per_second: Fraction
    minimum: int
    covered: int = 0
    billed: int = 0
    held: Counter = field(default_factory=Counter)

    def cost(self, seconds):
        return math.floor(self.per_second * seconds)


class Model:
    def __init__(self):
        self.pots, self.runs, self.granted_months, self.spent = [], [], set(), Counter()
        self.prices = [(datetime.min.replace(tzinfo=UTC), 3_600_000, 0)]

    def price_at(self, moment):
        return [terms for start, *terms in self.prices if start <= moment][-1]

    def add(self, amount, expires_at, is_prepaid=True):
        self.pots.append(Pot(is_prepaid, expires_at, len(self.pots), amount))

    def tidy(self, now):
        if (month := month_of(now)) not in self.granted_months:
            self.granted_months.add(month)
            self.add(
                ALLOWANCE_MINUTES * self.price_at(datetime(month.year, month.month, 1, tzinfo=UTC))[0],
                end_of(month),
                False,
            )
        for pot in self.pots:
            pot.free *= pot.expires_at > now

    def cover(self, run, wanted):
        means = run.cost(run.billed) + run.held.total() + sum(pot.free for pot in self.pots)
        while run.covered < wanted and run.cost(max(run.covered + 1, run.minimum)) <= means:
            run.covered += 1

        needed = run.cost(run.covered) - run.cost(run.billed) - run.held.total()
        for pot in sorted(self.pots, key=lambda pot: pot.turn):
            share = min(pot.free, needed)
            pot.free, run.held[pot], needed = pot.free - share, run.held[pot] + share, needed - share

    def charge(self, run, billed_as, ran, now):
        owed = run.cost(billed_as) - run.cost(run.billed)
        for second in range(run.billed, billed_as):
            month = month_of(run.began + timedelta(seconds=min(second, max(ran - 1, 0))))
            is_closed = now >= end_of(month) + timedelta(hours=1)
            self.spent[month_of(now) if is_closed else month] += run.cost(second + 1) - run.cost(second)

        run.billed = billed_as
        for pot in sorted(run.held, key=lambda pot: pot.turn):
            share = min(run.held[pot], owed)
            run.held[pot], owed = run.held[pot] - share, owed - share

    def balance(self):
        def total(is_prepaid):
            return sum(
                pot.free + sum(run.held[pot] for run in self.runs)
                for pot in self.pots
                if pot.is_prepaid == is_prepaid
            )

        return total(False), total(True), sum(run.held.total() for run in self.runs)


class Crash(Exception):
    pass


def through(mishap, step):
    """A crash before the commit is followed by a retry, and one after it by a repeat."""
    if mishap == "crash":
        with contextlib.suppress(Crash), transaction.atomic():
            step()
            raise Crash
    step()
    if mishap == "repeat":
        step()


mishaps = st.sampled_from([None, "crash", "repeat"])


class Billing(RuleBasedStateMachine):
    def __init__(self, clock):
        super().__init__()
        self.clock = clock
        clock.move_to(2027, 3, 31, 23, 30, 0, 250_000)
        empty_database()
        self.workspace = create_workspace(
            name="acme", owner=ensure_user("owner@example.com"), operator=OPERATOR
        )
        self.model = Model()
        self.model.tidy(timezone.now())

    def elapsed(self, run):
        return min(int((timezone.now() - run.began).total_seconds()), run.covered)

    @rule(seconds=st.sampled_from([1, 59, 301, 700, 1300, 4000]))
    def wait(self, seconds):
        self.clock.advance(seconds)

    @rule(before=st.sampled_from([1, 200]))
    def reach_the_months_end(self, before):
        self.clock.advance(
            max(int((end_of(month_of(timezone.now())) - timezone.now()).total_seconds()) - before, 5)
        )

    @rule(size=st.sampled_from([("1vcpu-2gb", Fraction(1, 2)), ("2vcpu-8gb", 1), ("4vcpu-16gb", 2)]))
    def start(self, size):
        rate, minimum = self.model.price_at(timezone.now())
        run = ModelRun(None, timezone.now(), Fraction(rate * size[1], 60), minimum)
        if run.cost(900) > sum(pot.free for pot in self.model.pots):
            with pytest.raises(ApiError, match="available"):
                begin(self.workspace, size[0])
            return

        run.hold = begin(self.workspace, size[0])
        self.model.cover(run, 900)
        self.model.runs.append(run)

    @precondition(lambda self: self.model.runs)
    @rule(choice=st.integers(0, 3), mishap=mishaps)
    def renew(self, choice, mishap):
        run = self.model.runs[choice % len(self.model.runs)]
        seconds = self.elapsed(run)
        through(mishap, lambda: holds.renew_holds({run.hold: seconds}))

        if seconds - run.billed >= 300:
            self.model.charge(run, seconds, seconds, timezone.now())
        self.model.cover(run, seconds + 900)
        assert run.hold.covered_seconds == run.covered

    @precondition(lambda self: self.model.runs)
    @rule(choice=st.integers(0, 3), mishap=mishaps)
    def stop(self, choice, mishap):
        run = self.model.runs.pop(choice % len(self.model.runs))
        seconds = self.elapsed(run)
        through(mishap, lambda: holds.close_hold(run.hold, seconds))

        self.model.charge(run, max(seconds, run.minimum), seconds, timezone.now())
        for pot, amount in run.held.items():
            pot.free += amount
        assert (run.hold.billed_seconds, run.hold.charged) == (run.billed, run.cost(run.billed))

    @rule(cents=st.sampled_from([1, 7, 30]), lasts=st.sampled_from([None, 400, 5000]), mishap=mishaps)
    def grant(self, cents, lasts, mishap):
        expires_at, reference = (
            lasts and timezone.now() + timedelta(seconds=lasts),
            f"grant-{len(self.model.pots)}",
        )
        through(
            mishap,
            lambda: post(self.workspace, "grant", Decimal(cents) / 100, reference, expires_at=expires_at),
        )
        self.model.add(cents * 10**7, expires_at or NEVER)

    @rule(rate=st.sampled_from([1_234_567, 3_600_000, 7_000_001]), minimum=st.sampled_from([0, 60]))
    def change_price(self, rate, minimum):
        change_prices(operator=OPERATOR, nanos_per_minute=rate, minimum_seconds=minimum)
        self.model.prices.append((timezone.now(), rate, minimum))

    @invariant()
    def balances_agree(self):
        self.model.tidy(timezone.now())
        balance = balance_of(self.workspace)
        assert (balance.allowance, balance.prepaid, balance.reserved) == self.model.balance()

    def teardown(self):
        wallet = current_wallet(self.workspace.id)
        assert {month: Month.of(wallet, month).spent for month in self.model.granted_months} == {
            month: self.model.spent[month] for month in self.model.granted_months
        }
        assert not list(find_faults())


def test_the_ledger_agrees_with_the_model(clock, database, request):
    overrides = request.getfixturevalue("settings")
    overrides.ALLOWANCE_MINUTES, overrides.WELCOME_CREDIT = ALLOWANCE_MINUTES, "0"

    options = settings(max_examples=25, stateful_step_count=40, suppress_health_check=list(HealthCheck))
    run_state_machine_as_test(lambda: Billing(clock), settings=options)
