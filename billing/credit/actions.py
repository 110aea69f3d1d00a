"""The operator's actions on a workspace's credit: the allowance, grants and corrections."""

import unicodedata
from datetime import datetime
from decimal import Decimal

from django.db import transaction

from billing import clock
from billing.ledger.grants import add_grant, take_back, unheld_credit
from billing.models import Grant, Posting, Wallet
from billing.money import display, to_nanos, to_text
from billing.wallets import grant_allowance, lock_wallet
from common.errors import ApiError, quoted
from common.quantities import is_never, parse_time
from workspaces.audit.log import audit_operator
from workspaces.auth.actors import Operator
from workspaces.models import Workspace

MAX_ALLOWANCE_MINUTES = 100_000_000


@transaction.atomic
def set_allowance(*, operator: Operator, workspace: Workspace, minutes: int) -> bool:
    """Sets the monthly allowance, and returns whether it was granted at once.

    That happens if the workspace has had no allowance this month. Otherwise the change applies from next month.
    """
    if not 0 <= minutes <= MAX_ALLOWANCE_MINUTES:
        raise ApiError("invalid", f"An allowance is from 0 to {MAX_ALLOWANCE_MINUTES:,} minutes.")

    wallet = lock_wallet(workspace.id)
    wallet.allowance_minutes = minutes
    wallet.save(update_fields=["allowance_minutes"])
    audit_operator(operator, workspace, "allowance.set", workspace, minutes=minutes)
    return grant_allowance(wallet, priced_at=clock.now())


@transaction.atomic
def change_credit(
    *,
    operator: Operator,
    workspace: Workspace,
    kind: str,
    amount: Decimal,
    reference: str,
    reason: str,
    expires_at: datetime | None = None,
) -> bool:
    """Posts a grant, a refund or an adjustment.

    A grant adds prepaid credit, a refund removes it, and an adjustment does either, depending on its sign. Returns
    False, and changes nothing, if this reference has been posted before.
    """
    nanos = to_nanos(amount) * (-1 if kind == Posting.Kind.REFUND else 1)
    _check(kind, amount, nanos, reference, reason, expires_at)
    wallet, key = lock_wallet(workspace.id), f"operator:{kind}:{reference.strip()}"
    if earlier := _posted_before(wallet, key):
        if nanos not in earlier:
            raise ApiError(
                "conflict",
                f"The reference {quoted(reference)} was used for {display(earlier[0])}. Use a new one.",
            )
        return False

    author = f"{operator.name} (operator)"
    description = f"{reason.strip() or kind.capitalize()} ({reference.strip()})"
    if nanos > 0:
        add_grant(
            wallet,
            Grant.Kind.PREPAID,
            nanos,
            key=key,
            description=description,
            author=author,
            expires_at=expires_at,
            posted_as=kind,
        )
    else:
        _check_unspent(wallet, -nanos)
        take_back(wallet, kind, -nanos, key=key, description=description, author=author)
    audit_operator(
        operator, workspace, f"credit.{kind}", workspace, amount=to_text(nanos), reference=reference
    )
    return True


def parse_expiry(last_day: str | None) -> datetime | None:
    if not last_day or is_never(last_day):
        return None
    return parse_time(last_day, field="expires", end_of_day=True)


def _posted_before(wallet: Wallet, key: str) -> list[int]:
    """Returns the amounts already posted under this reference, ignoring case, character width and spaces."""

    def plain(text: str) -> str:
        return "".join(unicodedata.normalize("NFKC", text).casefold().split())

    postings = wallet.postings.filter(key__startswith="operator:").order_by("pk")
    return [posting.change for posting in postings if plain(posting.key) == plain(key)]


def _check(
    kind: str, amount: Decimal, nanos: int, reference: str, reason: str, expires_at: datetime | None
) -> None:
    if kind not in (Posting.Kind.GRANT, Posting.Kind.REFUND, Posting.Kind.ADJUSTMENT):
        raise ApiError("invalid", "Choose whether it is a grant, a refund or an adjustment.")
    if not nanos or (amount < 0 and kind != Posting.Kind.ADJUSTMENT):
        raise ApiError(
            "invalid", "The amount must be above zero. Only an adjustment may be below it.", field="amount"
        )
    if not 0 < len(reference.strip()) <= 100 or len(reason) > 300 or not (reference + reason).isprintable():
        raise ApiError(
            "invalid",
            "Give a reference of up to 100 characters, and a reason of up to 300, each on one line.",
        )
    if kind == Posting.Kind.ADJUSTMENT and not reason.strip():
        raise ApiError("invalid", "An adjustment needs a reason, which the statement shows.", field="reason")
    if expires_at and (nanos < 0 or expires_at <= clock.now()):
        raise ApiError("invalid", "Only added credit can expire, and only on a day that is still to come.")


def _check_unspent(wallet: Wallet, nanos: int) -> None:
    unspent = sum(account.balance for account in unheld_credit(wallet).filter(grant__kind=Grant.Kind.PREPAID))
    if nanos > unspent:
        raise ApiError(
            "insufficient_credit", f"Only {display(unspent)} of prepaid credit is neither spent nor reserved."
        )
