"""Charges for storage and drive traffic after they are used. The caller holds the wallet's lock.

No credit is reserved for them in advance, so whatever credit does not cover becomes arrears.
"""

import uuid
from datetime import datetime, timedelta
from decimal import Decimal
from uuid import UUID

from django.db.models import Sum

from billing import clock
from billing.alerts import raise_alerts
from billing.ledger import postings
from billing.ledger.grants import payment_moves, unheld_credit
from billing.models import Account, Meter, Posting, Storage, Tally, Usage, Wallet
from billing.months import day_of, month_of, next_month, start_of_day
from billing.prices.lists import price_list_at
from billing.subjects import Subject
from common.notifications import notify_pages

BYTES_PER_GB = 10**9


def charge(
    wallet: Wallet,
    subject: Subject,
    meter: Meter,
    quantity: int,
    *,
    since: datetime,
    until: datetime,
    token_id: UUID | None,
) -> None:
    """Charges `quantity` bytes, or byte-seconds for storage. The price and the booking day are those of `since`."""
    if not quantity:
        return

    month, rate = month_of(since), price_list_at(since).rate(meter)
    # A GB-month depends on the calendar month, so that every month costs the same whatever its length.
    unit = BYTES_PER_GB * ((next_month(month) - month).days * 86400 if meter == Meter.STORAGE else 1)
    terms = {
        "month": month,
        "meter": meter.value,
        "nanos_per_unit": rate.nanos,
        "unit": unit,
        "token_id": token_id,
    }
    tally, _ = Tally.objects.get_or_create(
        id=uuid.uuid5(wallet.pk, ascii((subject, terms))),
        defaults={"wallet": wallet, "subject_kind": subject.kind, **subject.columns, **terms},
    )

    free = min(quantity, _still_included(tally, rate.included * unit))
    total, included = int(tally.quantity) + quantity, int(tally.included) + free
    amount = (total - included) * rate.nanos // unit - tally.charged
    tally.quantity, tally.included, tally.charged = Decimal(total), Decimal(included), tally.charged + amount
    tally.save(update_fields=["quantity", "included", "charged"])
    _book(wallet, tally, amount, Decimal(quantity) / unit, since, until)


def count_storage(wallet: Wallet, storage: Storage) -> None:
    """Counts byte-seconds up to now at the current size. Charges at each midnight, so no usage row spans two days."""
    now = clock.now().replace(microsecond=0)
    while storage.counted_until < now:
        midnight = start_of_day(day_of(storage.counted_until) + timedelta(days=1))
        end = min(now, midnight)
        storage.byte_seconds += storage.bytes * int((end - storage.counted_until).total_seconds())
        storage.counted_until = end
        if end == midnight:
            _charge_counted(wallet, storage)


def settle_storage(wallet: Wallet, storage: Storage) -> None:
    count_storage(wallet, storage)
    _charge_counted(wallet, storage)
    storage.save()


def _charge_counted(wallet: Wallet, storage: Storage) -> None:
    subject = Subject(
        storage.subject_id, storage.subject_name, storage.creator_email, storage.labels, storage.subject_kind
    )
    span = {"since": storage.charged_until, "until": storage.counted_until}
    charge(wallet, subject, Meter.STORAGE, int(storage.byte_seconds), token_id=storage.token_id, **span)
    storage.byte_seconds, storage.charged_until = Decimal(0), storage.counted_until


def _still_included(tally: Tally, monthly: int) -> int:
    if not monthly:
        return 0
    tallies = Tally.objects.filter(wallet=tally.wallet_id, month=tally.month, meter=tally.meter)
    return max(monthly - int(tallies.aggregate(used=Sum("included", default=0))["used"]), 0)


def _book(
    wallet: Wallet, tally: Tally, amount: int, units: Decimal, since: datetime, until: datetime
) -> None:
    meter = Meter(tally.meter)
    posting = postings.post(
        wallet,
        Posting.Kind.CHARGE,
        payment_moves(wallet, amount, sources=unheld_credit(wallet), target=Account.Kind.SPENT),
        key=f"charge:{tally.id}:{tally.quantity}",
        description=f"{tally.subject_name}: {units:,.6f} {meter.unit} of {meter.label.lower()}",
        happened_at=since,
    )

    day, seconds = postings.booking_day(wallet, since), max(int((until - since).total_seconds()), 0)
    period = {"started_at": since, "day": day, "late": day != day_of(since), "seconds": seconds}
    period |= {"subject_name": tally.subject_name, "labels": tally.labels}
    Usage.objects.create(
        wallet=wallet, tally=tally, posting=posting, amount=amount, quantity=round(units, 12), **period
    )
    if amount:
        raise_alerts([wallet])
        notify_pages(wallet.pk)
