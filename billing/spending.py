"""Enforces a workspace's monthly budget and a token's spend cap. Both count held credit as spent."""

from collections import Counter
from collections.abc import Collection
from datetime import date
from typing import NamedTuple
from uuid import UUID

from django.db.models import Sum

from billing import clock
from billing.models import Account, Shortage, Total, Wallet
from billing.money import display, to_nanos
from billing.months import month_of
from common.errors import ApiError
from workspaces.models import ApiToken, Workspace

ADD_CREDIT = "An owner or finance can get more, as the Billing page explains."


class Headroom(NamedTuple):
    nanos: int
    limited_by: Shortage


def spent_in(wallet: Wallet, month: date) -> int:
    return spending_in([wallet], month)[wallet.pk]


def spending_in(wallets: Collection[Wallet], month: date) -> Counter[UUID]:
    totals = Total.objects.filter(wallet__in=wallets, month=month, dimension=Total.Dimension.DAY)
    return Counter(dict(totals.values_list("wallet").annotate(Sum("amount"))))


def spending_by(token_ids: Collection[UUID]) -> Counter[UUID]:
    totals = Total.objects.filter(dimension=Total.Dimension.TOKEN, key__in=[str(pk) for pk in token_ids])
    return Counter(
        {UUID(key): int(nanos) for key, nanos in totals.values_list("key").annotate(Sum("amount"))}
    )


class Caps:
    """The unspent part of some wallets' budgets and some tokens' spend caps. The caller holds the wallets' locks."""

    def __init__(self, wallets: Collection[Wallet], token_ids: Collection[UUID | None]) -> None:
        self._left: dict[UUID | None, int] = {}
        if budgeted := [wallet for wallet in wallets if wallet.monthly_budget is not None]:
            committed = spending_in(budgeted, month_of(clock.now())) + _held("wallet", budgeted)
            self._left |= {each.pk: (each.monthly_budget or 0) - committed[each.pk] for each in budgeted}

        # The tokens are locked too, since a token may be spending in another workspace at this moment.
        tokens = ApiToken.objects.filter(id__in=set(token_ids) - {None}, spend_cap__isnull=False)
        caps = dict(tokens.order_by("id").select_for_update(no_key=True).values_list("id", "spend_cap"))
        if caps:
            # Held credit is read before spent credit, so a charge between the reads is counted twice and never missed.
            held = _held("hold__token_id", caps)
            spent = spending_by(caps)
            self._left |= {pk: to_nanos(cap or "0") - held[pk] - spent[pk] for pk, cap in caps.items()}

    def headroom(self, wallet_id: UUID, token_id: UUID | None, *, credit: int) -> Headroom:
        """Returns how much more credit may be reserved, and which limit decides that."""
        limits = [Headroom(credit, Shortage.CREDIT)]
        for key, shortage in ((wallet_id, Shortage.BUDGET), (token_id, Shortage.TOKEN)):
            if key in self._left:
                limits.append(Headroom(max(self._left[key], 0), shortage))
        return min(limits, key=lambda limit: limit.nanos)

    def excess(self, wallet_or_token_id: UUID | None) -> int:
        """Returns the amount by which spent and held credit exceeds the wallet's budget or the token's cap."""
        return max(-self._left.get(wallet_or_token_id, 0), 0)

    def commit(self, wallet_id: UUID, token_id: UUID | None, nanos: int) -> None:
        for key in self._left.keys() & {wallet_id, token_id}:
            self._left[key] -= nanos


def refuse_if_owing(wallet: Wallet, owed: int) -> None:
    if owed:
        message = (
            f"{wallet.workspace} owes {display(owed)}, so nothing new can start. Its data is kept. "
            "An owner or finance can add credit, which pays that first."
        )
        raise ApiError("insufficient_credit", message)


def shortfall(need: str, workspace: Workspace, headroom: Headroom, *, advice: str = "") -> ApiError:
    left = display(headroom.nanos)
    if headroom.limited_by == Shortage.BUDGET:
        return ApiError(
            "spend_cap_reached",
            f"{need}, and {left} of this month's budget is left. An owner or finance can raise it.",
        )
    if headroom.limited_by == Shortage.TOKEN:
        return ApiError(
            "spend_cap_reached",
            f"{need}, and {left} of this token's spend cap is left. Stop a sandbox, or use another token.",
        )
    advice = advice or f"{ADD_CREDIT} Or stop another sandbox, or choose a smaller size."
    return ApiError("insufficient_credit", f"{need}, and {workspace} has {left} available. {advice}")


def _held(field: str, values: Collection[object]) -> Counter[UUID]:
    accounts = Account.objects.filter(kind=Account.Kind.HELD, balance__gt=0, **{f"{field}__in": values})
    return Counter(dict(accounts.values_list(field).annotate(Sum("balance"))))
