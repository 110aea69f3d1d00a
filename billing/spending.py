"""Enforces monthly budgets, developers' spend limits and tokens' spend caps. Each counts held credit as spent."""

from collections import Counter
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager
from datetime import date
from typing import NamedTuple
from uuid import UUID

from django.db.models import Q, Sum

from billing import clock
from billing.models import Account, Budget, Hold, Shortage, Total, Wallet
from billing.money import display, to_nanos
from billing.months import month_of
from common.errors import ApiError
from workspaces.auth.actors import Actor
from workspaces.auth.roles import Ability
from workspaces.models import ApiToken, Membership, Role, Workspace

ADD_CREDIT = "An owner or finance can get more, as the Billing page explains."

_HELD = Q(kind=Account.Kind.HELD, balance__gt=0)
_DIMENSIONS = {Shortage.LABEL: "label", Shortage.PERSON: "person", Shortage.LIMIT: "person"}
_RAISE_BUDGET = "An owner or finance can raise it."
_WHAT_IS_LEFT = {
    Shortage.BUDGET: f"this month's budget is left. {_RAISE_BUDGET}",
    Shortage.LABEL: f"this month's budget for {{}} is left. {_RAISE_BUDGET}",
    Shortage.PERSON: f"this month's budget for {{}} is left. {_RAISE_BUDGET}",
    Shortage.LIMIT: "this month's spend limit for {} is left. An owner or admin can raise it.",
    Shortage.TOKEN: "this token's spend cap is left. Stop a sandbox, or use another token.",
}


class Cap(NamedTuple):
    """Something that can limit spending. Its owner is a wallet, or for a spend cap a token."""

    kind: Shortage
    owner_id: UUID | None
    key: str = ""


class Payer(NamedTuple):
    """All that decides which caps a cost counts against."""

    wallet_id: UUID
    token_id: UUID | None
    creator_email: str
    labels: Mapping[str, str]

    @classmethod
    def of(cls, hold: Hold) -> "Payer":
        return cls(hold.wallet_id, hold.token_id, hold.creator_email, hold.labels)

    @property
    def caps(self) -> list[Cap]:
        return [
            Cap(Shortage.BUDGET, self.wallet_id),
            *(Cap(Shortage.LABEL, self.wallet_id, f"{name}={value}") for name, value in self.labels.items()),
            *(Cap(kind, self.wallet_id, self.creator_email) for kind in (Shortage.PERSON, Shortage.LIMIT)),
            Cap(Shortage.TOKEN, self.token_id),
        ]


class Headroom(NamedTuple):
    nanos: int
    limited_by: Cap


def spent_in(wallet: Wallet, month: date) -> int:
    return spending_in([wallet], month)[wallet.pk]


class BudgetUse(NamedTuple):
    budget: Budget
    spent: int


def spending_in(wallets: Collection[Wallet], month: date) -> Counter[UUID]:
    totals = Total.objects.filter(wallet__in=wallets, month=month, dimension=Total.Dimension.DAY)
    return Counter(dict(totals.values_list("wallet").annotate(Sum("amount"))))


def spending_by_day(wallet: Wallet, first: date, last: date) -> dict[date, int]:
    totals = Total.objects.filter(
        wallet=wallet, dimension=Total.Dimension.DAY, month__range=(first.replace(day=1), last)
    )
    spent = {date.fromisoformat(key): amount for key, amount in totals.values_list("key", "amount")}
    return {day: amount for day, amount in spent.items() if first <= day <= last}


def spending_by(token_ids: Collection[UUID]) -> Counter[UUID]:
    totals = Total.objects.filter(dimension=Total.Dimension.TOKEN, key__in=[str(pk) for pk in token_ids])
    return Counter(
        {UUID(key): int(nanos) for key, nanos in totals.values_list("key").annotate(Sum("amount"))}
    )


def spending_under(caps: Collection[Cap]) -> dict[Cap, int]:
    """Returns what has been spent this month under each of these caps on a label or a person."""
    totals = Total.objects.filter(
        wallet__in={cap.owner_id for cap in caps},
        month=month_of(clock.now()),
        dimension__in={_DIMENSIONS[cap.kind] for cap in caps},
        key__in={cap.key for cap in caps},
    )
    spent: dict[object, int] = {
        row[:3]: row[3] for row in totals.values_list("wallet", "dimension", "key", "amount")
    }
    return {cap: spent.get((cap.owner_id, _DIMENSIONS[cap.kind], cap.key), 0) for cap in caps}


def budget_uses(wallet: Wallet) -> list[BudgetUse]:
    """Returns the budgets of labels and people, with what has been spent under each this month."""
    rows = wallet.budgets.exclude(kind=Budget.Kind.LIMIT).order_by("kind", "key")
    budgets = {Cap(Shortage(row.kind), wallet.pk, row.key): row for row in rows}
    return [BudgetUse(budgets[cap], spent) for cap, spent in spending_under(budgets).items()]


def budgets_of(wallet_ids: Collection[UUID]) -> dict[Cap, int]:
    """Returns the monthly amounts for labels and people. Only someone who is a developer now has a limit."""
    rows = Budget.objects.filter(wallet__in=wallet_ids).values_list("kind", "wallet", "key", "amount")
    stored = {Cap(Shortage(kind), wallet_id, key): amount for kind, wallet_id, key, amount in rows}
    amounts = {cap: amount for cap, amount in stored.items() if cap.kind != Shortage.LIMIT}

    if limited := {cap.owner_id for cap in stored.keys() - amounts.keys()}:
        developers = Membership.objects.filter(workspace__in=limited, role=Role.DEVELOPER)
        for wallet_id, email in developers.values_list("workspace", "user__email"):
            own = Cap(Shortage.LIMIT, wallet_id, email)
            if (amount := stored.get(own, stored.get(own._replace(key="")))) is not None:
                amounts[own] = amount
    return amounts


class Caps:
    """The unspent part of the caps of some wallets and tokens. The caller holds the wallets' locks."""

    def __init__(self, wallets: Collection[Wallet], token_ids: Collection[UUID | None]) -> None:
        self._left = _left_of_wallets(wallets) | _left_of_budgets(wallets) | _left_of_tokens(token_ids)

    def headroom(self, payer: Payer, *, credit: int) -> Headroom:
        """Returns how much more credit may be reserved, and which limit decides that."""
        limits = [Headroom(credit, Cap(Shortage.CREDIT, payer.wallet_id))]
        limits += [Headroom(max(self._left[cap], 0), cap) for cap in payer.caps if cap in self._left]
        return min(limits, key=lambda limit: limit.nanos)

    def exceeded(self) -> list[Cap]:
        """The narrowest come first, since the credit that their runs release may be enough for the wider ones."""
        return [cap for cap in reversed(self._left) if self.excess(cap)]

    def excess(self, cap: Cap) -> int:
        """Returns the amount by which spent and held credit exceeds the cap."""
        return max(-self._left[cap], 0)

    def commit(self, payer: Payer, nanos: int) -> None:
        for cap in self._left.keys() & payer.caps:
            self._left[cap] -= nanos


class CreditError(ApiError):
    """A refusal that says how much is left. `without_figures` is for someone who may not see credit."""

    def __init__(self, code: str, cause: str, *, without_figures: str) -> None:
        super().__init__(code, cause)
        self.without_figures = without_figures


@contextmanager
def hiding_figures_from(actor: Actor) -> Iterator[None]:
    try:
        yield
    except CreditError as error:
        if actor.can(Ability.SEE_MONEY):
            raise
        raise ApiError(error.code, error.without_figures) from None


def require_can_pay(wallet: Wallet, owed: int) -> None:
    if wallet.is_closed:
        raise ApiError("conflict", f"{wallet.workspace} is closed.")
    if owed:
        message = (
            f"{wallet.workspace} owes {display(owed)}, so nothing new can start. Its data is kept. "
            "An owner or finance can add credit, which pays that first."
        )
        raise CreditError(
            "insufficient_credit", message, without_figures=message.replace(display(owed), "money")
        )


def shortfall(need: str, workspace: Workspace, headroom: Headroom, *, advice: str = "") -> ApiError:
    left, cap = display(headroom.nanos), headroom.limited_by
    if cap.kind == Shortage.CREDIT:
        advice = advice or f"{ADD_CREDIT} Or stop another sandbox, or choose a smaller size."
        exact, vague = (
            f"{need}, and {workspace} has {amount} available. {advice}" for amount in (left, "less")
        )
        return CreditError("insufficient_credit", exact, without_figures=vague)

    exact, vague = (
        f"{need}, and {amount} of {_WHAT_IS_LEFT[cap.kind].format(cap.key)}" for amount in (left, "less")
    )
    is_their_own = cap.kind in (Shortage.LIMIT, Shortage.PERSON, Shortage.TOKEN)
    return CreditError("spend_cap_reached", exact, without_figures=exact if is_their_own else vague)


def _left_of_wallets(wallets: Collection[Wallet]) -> dict[Cap, int]:
    if not (budgeted := [wallet for wallet in wallets if wallet.monthly_budget is not None]):
        return {}
    committed = spending_in(budgeted, month_of(clock.now())) + _held("wallet", budgeted)
    return {
        Cap(Shortage.BUDGET, each.pk): (each.monthly_budget or 0) - committed[each.pk] for each in budgeted
    }


def _left_of_budgets(wallets: Collection[Wallet]) -> dict[Cap, int]:
    if not (amounts := budgets_of([wallet.pk for wallet in wallets])):
        return {}

    left = {cap: amounts[cap] - spent for cap, spent in spending_under(amounts).items()}
    accounts = Account.objects.filter(_HELD, wallet__in={cap.owner_id for cap in amounts})
    held = accounts.values_list("wallet", "hold__creator_email", "hold__labels").annotate(Sum("balance"))
    for wallet_id, email, labels, nanos in held:
        for cap in left.keys() & Payer(wallet_id, None, email, labels).caps:
            left[cap] -= nanos
    return left


def _left_of_tokens(token_ids: Collection[UUID | None]) -> dict[Cap, int]:
    # The tokens are locked too, since a token may be spending in another workspace at this moment.
    tokens = ApiToken.objects.filter(id__in=set(token_ids) - {None}, spend_cap__isnull=False)
    if not (
        caps := dict(tokens.order_by("id").select_for_update(no_key=True).values_list("id", "spend_cap"))
    ):
        return {}
    # Held credit is read before spent credit, so a charge between the reads is counted twice and never missed.
    held = _held("hold__token_id", caps)
    spent = spending_by(caps)
    return {Cap(Shortage.TOKEN, pk): to_nanos(cap or "0") - held[pk] - spent[pk] for pk, cap in caps.items()}


def _held(field: str, values: Collection[object]) -> Counter[UUID]:
    accounts = Account.objects.filter(_HELD, **{f"{field}__in": values})
    return Counter(dict(accounts.values_list(field).annotate(Sum("balance"))))
