"""`sandglass-server demo`: fills a demo workspace with generated usage."""

import random
import uuid
from datetime import date, datetime, timedelta
from decimal import Decimal
from typing import Any

from django.conf import settings
from django.db import transaction
from django.urls import reverse

from billing import clock
from billing.credit.actions import change_credit
from billing.metering import holds
from billing.months import day_of, month_of, previous_month, start_of_day
from billing.prices.lists import current_prices
from billing.subjects import Subject
from common.errors import ApiError
from sandboxes.limits import set_limits
from workspaces.accounts.workspaces import create_workspace
from workspaces.auth.actors import Operator
from workspaces.management.base import OperatorCommand
from workspaces.members.actions import give_role
from workspaces.models import Role, User, Workspace

NAME = "demo"
GENERATOR = Operator(NAME)

# Each job has a name, a project, a size (0 is the cheapest), and its usual duration in minutes.
_JOBS = [
    ("unit-tests", "storefront", 1, 12),
    ("browser-tests", "storefront", 2, 25),
    ("docs-build", "handbook", 0, 6),
    ("coding-agent", "payments", 1, 70),
    ("bug-repro", "payments", 0, 35),
    ("nightly-index", "search", 3, 20),
]


class Command(OperatorCommand):
    help = "Fill a separate workspace, `demo`, with three months of generated usage, through the real ledger."

    @transaction.atomic
    def handle(self, **_: Any) -> None:
        operators = list(User.objects.filter(is_staff=True, is_active=True))
        if not operators:
            raise ApiError("conflict", "There is no operator yet. Run `sandglass-server up` first.")

        today = day_of(clock.now())
        first = previous_month(previous_month(previous_month(month_of(clock.now()))))
        with clock.at(start_of_day(first)):
            workspace = create_workspace(name=NAME, owner=operators[0], operator=GENERATOR)
        Workspace.objects.filter(id=workspace.id).update(is_demo=True, created_at=start_of_day(first))
        # The demo's credit is made up, so the workspace must not run real sandboxes.
        set_limits(operator=GENERATOR, workspace=workspace, sandboxes=0, commands=0)
        for operator in operators[1:]:
            give_role(operator=GENERATOR, workspace=workspace, user=operator, role=Role.OWNER)

        rng = random.Random(1)
        for count in range((today - first).days):
            _fill_day(workspace, first + timedelta(days=count), rng)
        self.stdout.write(f"The demo is at {settings.PUBLIC_URL}{reverse('billing', args=[NAME])}")


def _fill_day(workspace: Workspace, day: date, rng: random.Random) -> None:
    moment = start_of_day(day) + timedelta(hours=7)
    if day.day == 1:
        with clock.at(moment):
            change_credit(
                workspace=workspace,
                kind="grant",
                amount=Decimal(25),
                reference=f"demo-{day:%Y-%m}",
                reason="Generated top-up",
                operator=GENERATOR,
            )

    for _ in range(rng.randint(2, 6) if day.weekday() < 5 else rng.randint(0, 1)):
        try:
            moment = _run(workspace, moment, rng)
        except ApiError:
            # With this installation's prices, the credit does not last the month.
            return


def _run(workspace: Workspace, began: datetime, rng: random.Random) -> datetime:
    job, project, rank, minutes = rng.choice(_JOBS)
    seconds = int(minutes * 60 * rng.uniform(0.4, 1.8))
    with clock.at(began), transaction.atomic():
        prices = list(current_prices().values())
        subject = Subject(
            uuid.uuid4(),
            f"{job}-{began:%m%d}",
            f"demo{rng.randint(1, 4)}@example.com",
            {"project": project},
        )
        hold = holds.open_hold(workspace, prices[min(rank, len(prices) - 1)], subject, hold_id=uuid.uuid4())
        holds.start_clock(hold, began)

    for elapsed in range(settings.HOLD_SECONDS, seconds, settings.HOLD_SECONDS):
        with clock.at(began + timedelta(seconds=elapsed)):
            holds.renew_holds({hold: elapsed})
    with clock.at(began + timedelta(seconds=seconds)):
        holds.close_hold(hold, seconds)
    return began + timedelta(seconds=seconds + 300)
