"""The billing routes of the API."""

from typing import Any

from django.conf import settings
from ninja import Router, Schema

from billing.access import visible_balance
from billing.money import to_text
from workspaces.api import ApiRequest

router = Router(tags=["Billing"])


class BalanceDocument(Schema):
    currency: str
    allowance: str
    prepaid: str
    reserved: str
    available: str


@router.get("/billing/balance", response=BalanceDocument, summary="Show the workspace's credit")
def show_balance(request: ApiRequest) -> Any:
    balance = visible_balance(request.auth)
    amounts = {
        name: to_text(getattr(balance, name)) for name in ("allowance", "prepaid", "reserved", "available")
    }
    return {"currency": settings.CURRENCY, **amounts}
