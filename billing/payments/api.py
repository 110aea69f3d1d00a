"""The routes for top-ups, and for Stripe's events."""

from typing import Any

from django.http import HttpRequest
from ninja import Router, Schema

from billing.payments import actions
from common.amounts import parse_amount
from workspaces.web.api import ApiRequest, Body, IdempotencyKey
from workspaces.web.idempotency import creates

router = Router(tags=["Billing"])


class TopUp(Body):
    amount: str


class Checkout(Schema):
    url: str


@router.post("/billing/top-ups", response={201: Checkout}, summary="Open a Stripe Checkout page")
@creates
def top_up(request: ApiRequest, payload: TopUp, key: IdempotencyKey = "") -> Checkout:
    return Checkout(url=actions.begin_top_up(actor=request.auth, amount=parse_amount(payload.amount)))


@router.post("/billing/stripe", auth=None, include_in_schema=False)
def receive_stripe_event(request: HttpRequest) -> Any:
    actions.receive_event(request.body, request.headers.get("Stripe-Signature", ""))
    return {}
