"""Short ways to move money in tests."""

import csv
import io
import uuid
from decimal import Decimal

from asgiref.sync import async_to_sync
from django.db import transaction
from django.utils import timezone

from billing.credit.actions import change_credit
from billing.metering import holds
from billing.prices.lists import current_prices
from billing.subjects import Subject
from tests.support.team import OPERATOR


def begin(
    workspace, size="2vcpu-8gb", *, name="box", creator="admin@example.com", labels=None, token_id=None
):
    with transaction.atomic():
        subject = Subject(uuid.uuid4(), name, creator, labels or {})
        hold = holds.open_hold(
            workspace, current_prices()[size], subject, hold_id=uuid.uuid4(), token_id=token_id
        )
        holds.start_clock(hold, timezone.now())
    return hold


def spend(clock, workspace, seconds, *arguments, **options):
    """Simulates a whole run, with its hold renewed on time."""
    hold = begin(workspace, *arguments, **options)
    for elapsed in range(0, seconds, 600):
        clock.advance(min(600, seconds - elapsed))
        holds.renew_holds({hold: min(elapsed + 600, seconds)})
    holds.close_hold(hold, seconds)
    return hold


def post(workspace, kind, amount, reference=None, reason="Because", **options):
    reference = reference or uuid.uuid4().hex
    return change_credit(
        workspace=workspace,
        kind=kind,
        amount=Decimal(amount),
        reference=reference,
        reason=reason,
        operator=OPERATOR,
        **options,
    )


@async_to_sync
async def body_of(response):
    return b"".join([chunk async for chunk in response.streaming_content])


def rows_of(api, query):
    """Returns the rows of a CSV or FOCUS export."""
    text = body_of(api.call("GET", f"/billing/export?{query}")).decode("utf-8-sig")
    return list(csv.DictReader(io.StringIO(text)))
