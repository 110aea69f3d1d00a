"""The routes for the balance and the ledger."""

from datetime import datetime
from typing import Any

from django.conf import settings
from ninja import Router, Schema
from pydantic import Field

from billing.access import visible_wallet
from billing.alerts import current_alert_messages
from billing.ledger.grants import current_balance
from billing.money import to_text
from billing.prices.lists import minutes_of
from billing.spending_alerts import current_spending_alerts
from common.amounts import DecimalText
from common.paging import DEFAULT_LIMIT, page_of
from workspaces.auth.roles import Ability
from workspaces.web.api import ApiRequest, Limit

router = Router(tags=["Billing"])


class BalanceSchema(Schema):
    currency: str
    allowance: DecimalText
    prepaid: DecimalText
    reserved: DecimalText
    available: DecimalText
    arrears: DecimalText
    allowance_minutes: int
    monthly_budget: DecimalText | None
    alerts: list[str]


class PostingSchema(Schema):
    id: int
    created_at: datetime
    month: str
    kind: str
    description: str
    author: str
    amount: DecimalText = Field(description="The amount that the posting moves. It is never negative.")
    change: DecimalText = Field(
        description="The change in the workspace's credit. Negative if credit was removed."
    )
    entries: list[dict[str, str]]


class PostingList(Schema):
    postings: list[PostingSchema]
    next_cursor: str | None


@router.get("/billing/balance", response=BalanceSchema, summary="Show the workspace's credit")
def show_balance(request: ApiRequest) -> Any:
    wallet = visible_wallet(request.auth, Ability.SEE_MONEY)
    balance = current_balance(wallet)
    spending_alerts = current_spending_alerts(wallet) if request.auth.can(Ability.SEE_USAGE) else []
    return {
        "currency": settings.CURRENCY,
        **{
            name: to_text(getattr(balance, name))
            for name in ("allowance", "prepaid", "reserved", "available", "arrears")
        },
        "allowance_minutes": minutes_of(balance.allowance),
        "monthly_budget": None if wallet.monthly_budget is None else to_text(wallet.monthly_budget),
        "alerts": [*current_alert_messages(wallet, balance), *(each.message for each in spending_alerts)],
    }


@router.get("/billing/ledger", response=PostingList, summary="List the ledger's postings, newest first")
def list_postings(request: ApiRequest, cursor: str | None = None, limit: Limit = DEFAULT_LIMIT) -> Any:
    page = page_of(visible_wallet(request.auth).postings.prefetch_related("entries__account"), cursor, limit)
    postings = [
        {
            **vars(posting),
            "month": f"{posting.month:%Y-%m}",
            "amount": to_text(posting.amount),
            "change": to_text(posting.change),
            "entries": [
                {"account": entry.account.kind, "amount": to_text(entry.amount)}
                for entry in posting.entries.all()
            ],
        }
        for posting in page.rows
    ]
    return {"postings": postings, "next_cursor": page.next_cursor}
