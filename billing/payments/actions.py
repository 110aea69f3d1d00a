"""Top-ups through Stripe Checkout. Only a signed Stripe event moves money, and any event may arrive twice or late."""

import json
import logging
import uuid
from decimal import Decimal
from typing import TYPE_CHECKING, Any

from django.conf import settings
from django.db import transaction
from django.urls import reverse

from billing.ledger.grants import add_grant, take_back
from billing.models import Grant, Payment, Posting
from billing.money import to_nanos, to_text
from billing.payments.card_amounts import card_units
from billing.wallets import lock_wallet
from common.errors import ApiError
from common.names import as_id
from workspaces.audit.log import audit
from workspaces.auth.actors import Actor
from workspaces.auth.roles import Ability
from workspaces.models import Workspace

if TYPE_CHECKING:
    from stripe import StripeClient

logger = logging.getLogger(__name__)

_PAID = ("checkout.session.completed", "checkout.session.async_payment_succeeded")
_REFUNDED = ("refund.created", "refund.updated", "refund.failed")
_DISPUTED, _DISPUTE_WON = "charge.dispute.funds_withdrawn", "charge.dispute.funds_reinstated"

# Stripe's limits are in the account's settlement currency, so Stripe can reject an amount that our limits allow.
_AMOUNT_ERRORS = {
    "amount_too_small": "Stripe takes no payment as small as that. Choose a larger amount.",
    "amount_too_large": "Stripe takes no payment as large as that. Choose a smaller amount.",
}


def takes_payments() -> bool:
    return bool(settings.STRIPE_SECRET_KEY and settings.STRIPE_WEBHOOK_SECRET)


def why_no_top_up(workspace: Workspace) -> str:
    """Returns the reason why the workspace cannot pay by card, or an empty string if it can."""
    if not takes_payments():
        return "This installation takes no card payments. Ask its operator for credit."
    if workspace.closed_at:
        return f"{workspace} is closed."
    if workspace.is_demo:
        return "This is a demo workspace, in which real credit could pay for nothing."
    return ""


def begin_top_up(*, actor: Actor, amount: Decimal) -> str:
    """Returns the address of the page on which to pay."""
    import stripe

    actor.require(Ability.MANAGE_MONEY)
    if reason := why_no_top_up(actor.workspace):
        raise ApiError("conflict", reason)
    units = card_units(amount)

    workspace = actor.workspace
    payment = Payment.objects.create(wallet_id=workspace.id, amount=to_nanos(amount), author=actor.user.email)
    back = settings.PUBLIC_URL + reverse("billing", args=[workspace.name])
    price: Any = {
        "currency": settings.CURRENCY.lower(),
        "unit_amount": units,
        # If the Stripe account collects tax, the tax is added on top, so the credit equals the price.
        "tax_behavior": "exclusive",
        "product_data": {"name": f"Sandglass credit for {workspace}"},
    }
    try:
        session = _client().v1.checkout.sessions.create(
            {
                "mode": "payment",
                # Some Stripe accounts enable managed payments by default, which reject a product without a tax code.
                "managed_payments": {"enabled": False},
                "client_reference_id": str(payment.id),
                "line_items": [{"price_data": price, "quantity": 1}],
                "success_url": f"{back}?paid={payment.id}",
                "cancel_url": back,
            },
            {"idempotency_key": str(payment.id)},
        )
    except stripe.StripeError as error:
        if error.code in _AMOUNT_ERRORS:
            raise ApiError("invalid", _AMOUNT_ERRORS[error.code], field="amount") from None
        logger.error("Stripe refused a checkout: %s", error)
        raise ApiError(
            "unavailable",
            "Stripe did not open a checkout, and nothing was charged. The portal's log says why.",
        ) from None

    Payment.objects.filter(id=payment.id).update(session_id=session.id)
    return str(session.url)


def receive_event(body: bytes, signature: str) -> None:
    import stripe

    if not takes_payments():
        raise ApiError("not_found", "This installation takes no card payments.")
    try:
        stripe.Webhook.construct_event(body, signature, settings.STRIPE_WEBHOOK_SECRET)
    except (ValueError, stripe.SignatureVerificationError):
        raise ApiError("invalid", "The event's signature is wrong or too old.") from None

    event = json.loads(body)
    kind, subject = event["type"], event["data"]["object"]
    if kind in _PAID:
        _credit(subject)
    elif kind in _REFUNDED:
        _take_back(subject, "refund", is_undone=subject["status"] in ("failed", "canceled"))
    elif kind in (_DISPUTED, _DISPUTE_WON):
        _take_back(subject, "dispute", is_undone=kind == _DISPUTE_WON)


@transaction.atomic
def _credit(session: dict[str, Any]) -> None:
    """Credits a paid session. Ignores sessions that are not ours, since the Stripe account may sell other things."""
    payment_id = as_id(session.get("client_reference_id") or "") or uuid.uuid4()
    payment = Payment.objects.filter(id=payment_id, session_id=session["id"]).first()
    if payment is None or session["payment_status"] != "paid":
        return

    wallet = lock_wallet(payment.wallet_id)
    Payment.objects.filter(id=payment.id).update(total_units=session["amount_total"])
    if Payment.objects.filter(id=payment.id, intent_id="").update(intent_id=session["payment_intent"]):
        description = f"Card payment ({session['payment_intent']})"
        add_grant(
            wallet,
            Grant.Kind.PREPAID,
            payment.amount,
            key=f"stripe:{payment.id}",
            description=description,
            author=payment.author,
        )
        audit(
            wallet.workspace,
            "credit.purchase",
            wallet.workspace,
            amount=to_text(payment.amount),
            paid_by=payment.author,
        )


def _take_back(subject: dict[str, Any], name: str, *, is_undone: bool) -> None:
    """Removes the credit that a refund or a dispute took back. `subject` is Stripe's object, and `name` its kind."""
    if not (intent := subject.get("payment_intent")):
        return
    paid = Payment.objects.filter(intent_id=intent, total_units__isnull=False)
    if not paid.exists():
        # This event may have arrived before the payment's own event, or the payment's total may not be recorded.
        for session in _client().v1.checkout.sessions.list({"payment_intent": intent}).data:
            _credit(session.to_dict())

    if payment := paid.first():
        _post_return(payment, subject, name, is_undone=is_undone)


@transaction.atomic
def _post_return(payment: Payment, subject: dict[str, Any], name: str, *, is_undone: bool) -> None:
    """Posts a refund or a dispute.

    If it was undone, it is both posted and reversed, so that an older event about it changes nothing on arrival.
    """
    assert payment.total_units
    wallet, key = lock_wallet(payment.wallet_id), f"stripe:{subject['id']}"
    if earlier := wallet.postings.filter(key=key).first():
        amount = earlier.amount
    else:
        # Tax bought no credit. Rounding down keeps several partial refunds from adding up to arrears.
        amount = payment.amount * min(subject["amount"], payment.total_units) // payment.total_units

    if is_undone:
        add_grant(
            wallet,
            Grant.Kind.PREPAID,
            amount,
            key=f"{key}:reversed",
            description=f"Card {name} that did not go through ({subject['id']})",
            author="Stripe",
            posted_as=Posting.Kind.ADJUSTMENT,
        )
    description = f"Card {name} ({subject['id']})"
    take_back(wallet, Posting.Kind.REFUND, amount, key=key, description=description, author="Stripe")


def _client() -> "StripeClient":
    import stripe

    addresses: Any = {"api": settings.STRIPE_API_BASE} if settings.STRIPE_API_BASE else {}
    return stripe.StripeClient(settings.STRIPE_SECRET_KEY, base_addresses=addresses, max_network_retries=2)
