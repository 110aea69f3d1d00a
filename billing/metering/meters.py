"""The functions by which other packages report stored bytes and drive traffic to billing."""

from collections.abc import Iterable
from datetime import datetime
from uuid import UUID

from django.db import transaction
from django.db.models import Sum

from billing import clock
from billing.ledger.grants import current_balance
from billing.metering.holds import fit_holds_to_caps
from billing.models import Meter, Storage, Tally, Wallet
from billing.prices.lists import price_list_at
from billing.spending import ADD_CREDIT, Caps, Payer, require_can_pay, shortfall
from billing.storage_charges import BYTES_PER_GB, charge, count_storage, settle_storage
from billing.subjects import Subject
from billing.wallets import lock_wallet


@transaction.atomic(savepoint=False)
def record_size(workspace_id: UUID, subject: Subject, size_bytes: int, *, token_id: UUID | None) -> None:
    """Records that the subject takes `size_bytes` of storage from now on."""
    wallet, now = lock_wallet(workspace_id), clock.now().replace(microsecond=0)
    details = {"subject_kind": subject.kind, "token_id": token_id, "charged_until": now, "counted_until": now}
    storage, _ = Storage.objects.get_or_create(
        id=subject.id, wallet=wallet, defaults=details | subject.columns
    )
    count_storage(wallet, storage)
    storage.bytes = size_bytes
    storage.save()


@transaction.atomic(savepoint=False)
def change_subject(workspace_id: UUID, subject: Subject) -> None:
    """Charges the subject's storage so far under its old name and labels, and from now on under these."""
    wallet = lock_wallet(workspace_id)
    if storage := wallet.storage.filter(id=subject.id).first():
        _settle(wallet, storage)
        wallet.storage.filter(id=subject.id).update(**subject.columns)


@transaction.atomic(savepoint=False)
def stop_metering(workspace_id: UUID, subject_id: UUID) -> None:
    wallet = lock_wallet(workspace_id)
    if storage := wallet.storage.filter(id=subject_id).first():
        _settle(wallet, storage)
        storage.delete()


@transaction.atomic(savepoint=False)
def charge_traffic(
    workspace_id: UUID,
    subject: Subject,
    *,
    read_bytes: int,
    written_bytes: int,
    since: datetime,
    token_id: UUID | None,
) -> None:
    """Charges drive traffic. In the same transaction, the caller records that these bytes have been charged."""
    wallet = lock_wallet(workspace_id)
    for meter, count in ((Meter.READS, read_bytes), (Meter.WRITES, written_bytes)):
        charge(wallet, subject, meter, count, since=since, until=clock.now(), token_id=token_id)
    _fit_holds_after_commit(workspace_id, token_id)


@transaction.atomic(savepoint=False)
def require_credit(payer: Payer) -> None:
    """Raises an error if there is no credit for new storage, or if a cap on the payer is used up."""
    wallet = lock_wallet(payer.wallet_id)
    balance = current_balance(wallet)
    require_can_pay(wallet, balance.arrears)
    headroom = Caps([wallet], [payer.token_id]).headroom(payer, credit=balance.total)
    if not headroom.nanos and monthly_cost(BYTES_PER_GB):
        raise shortfall("Storage costs money", wallet.workspace, headroom, advice=ADD_CREDIT)


def storage_due() -> list[UUID]:
    """Returns the ids of the stored items whose hourly charge is due."""
    hour = clock.now().replace(minute=0, second=0, microsecond=0)
    return list(Storage.objects.filter(charged_until__lt=hour).values_list("id", flat=True))


@transaction.atomic
def charge_storage(storage_id: UUID) -> None:
    found = Storage.objects.filter(id=storage_id)
    for wallet in map(lock_wallet, found.values_list("wallet_id", flat=True)):
        if storage := found.first():
            _settle(wallet, storage)


def stored_bytes(workspace_id: UUID) -> int:
    return int(Storage.objects.filter(wallet=workspace_id).aggregate(total=Sum("bytes", default=0))["total"])


def monthly_cost(size_bytes: int) -> int:
    return size_bytes * price_list_at(clock.now()).storage_nanos // BYTES_PER_GB


def charged_for(subject_ids: Iterable[UUID]) -> dict[UUID, dict[str, int]]:
    """Returns the total charged so far for each subject, by meter."""
    charged = {subject_id: dict.fromkeys(Meter.values, 0) for subject_id in subject_ids}
    rows = (
        Tally.objects.filter(subject_id__in=charged)
        .values_list("subject_id", "meter")
        .annotate(Sum("charged"))
    )
    for subject_id, meter, nanos in rows:
        charged[subject_id][meter] = int(nanos)
    return charged


def _settle(wallet: Wallet, storage: Storage) -> None:
    settle_storage(wallet, storage)
    _fit_holds_after_commit(wallet.pk, storage.token_id)


def _fit_holds_after_commit(workspace_id: UUID, token_id: UUID | None) -> None:
    """Waits for the commit, which frees the wallet's lock. If this fails, each hold's next renewal shrinks it."""
    transaction.on_commit(lambda: fit_holds_to_caps(workspace_id, token_id), robust=True)
