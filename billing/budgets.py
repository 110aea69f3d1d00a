"""The monthly budget of a workspace and the spend cap of a token. Both count what is held as spent."""

from datetime import date
from typing import NamedTuple
from uuid import UUID

from django.db.models import Sum

from billing import clock
from billing.credit import arrears_of
from billing.models import Account, Shortage, Total, Wallet
from billing.money import display, to_nanos
from billing.months import month_of
from workspaces.models import ApiToken, Workspace
from workspaces.refusals import Refusal


class Headroom(NamedTuple):
    nanos: int
    limited_by: Shortage


def spent_in(wallet: Wallet, month: date) -> int:
    totals = Total.objects.filter(wallet=wallet, month=month, dimension=Total.Dimension.DAY)
    return int(totals.aggregate(spent=Sum("amount", default=0))["spent"])


def spent_by(token_id: UUID) -> int:
    totals = Total.objects.filter(dimension=Total.Dimension.TOKEN, key=str(token_id))
    return int(totals.aggregate(spent=Sum("amount", default=0))["spent"])


def headroom(wallet: Wallet, token_id: UUID | None, *, credit: int) -> Headroom:
    """How much more may be held. The caller has locked the wallet."""
    limits = [Headroom(credit, Shortage.CREDIT)]
    if wallet.monthly_budget is not None:
        committed = spent_in(wallet, month_of(clock.now())) + _held(wallet=wallet)
        limits.append(Headroom(max(wallet.monthly_budget - committed, 0), Shortage.BUDGET))

    # Locked too, since a token may be spending in another workspace at this moment.
    capped = ApiToken.objects.select_for_update(no_key=True).filter(spend_cap__isnull=False)
    if token_id and (token := capped.filter(id=token_id).first()):
        assert token.spend_cap is not None
        # In this order, a charge between the two reads is counted twice, and never missed.
        committed = _held(hold__token_id=token_id) + spent_by(token_id)
        limits.append(Headroom(max(to_nanos(token.spend_cap) - committed, 0), Shortage.TOKEN))
    return min(limits, key=lambda limit: limit.nanos)


def refuse_if_owing(wallet: Wallet) -> None:
    if owed := arrears_of(wallet):
        message = (
            f"{wallet.workspace} owes {display(owed)}, so nothing new can start. Its data is kept. "
            "An owner or finance can add credit, which pays that first."
        )
        raise Refusal("insufficient_credit", message)


def shortfall(need: str, workspace: Workspace, room: Headroom) -> Refusal:
    left = display(room.nanos)
    if room.limited_by == Shortage.BUDGET:
        return Refusal(
            "spend_cap_reached",
            f"{need}, and {left} of this month's budget is left. An owner or finance can raise it.",
        )
    if room.limited_by == Shortage.TOKEN:
        return Refusal(
            "spend_cap_reached",
            f"{need}, and {left} of this token's spend cap is left. Stop a sandbox, or use another token.",
        )
    advice = "Stop another sandbox, choose a smaller size, or ask an owner or finance for more credit."
    return Refusal("insufficient_credit", f"{need}, and {workspace} has {left} available. {advice}")


def _held(**where: object) -> int:
    accounts = Account.objects.filter(kind=Account.Kind.HELD, balance__gt=0, **where)
    return int(accounts.aggregate(held=Sum("balance", default=0))["held"])
