"""Top-ups through Stripe Checkout. Only a signed webhook moves money, and any of them may come twice or late."""

import json
import logging
import uuid
from decimal import Decimal
from typing import TYPE_CHECKING, Any

from django.conf import settings
from django.db import transaction
from django.urls import reverse

from billing.credit.grants import add_grant, take_back
from billing.credit.wallets import lock_wallet
from billing.models import Grant, Payment, Posting
from billing.money import NANOS_PER_UNIT, to_nanos, to_text
from common.names import as_id
from common.refusals import Refusal
from workspaces.actors import Actor
from workspaces.audit import audit
from workspaces.models import Workspace
from workspaces.roles import Ability

if TYPE_CHECKING:
    from stripe import StripeClient

logger = logging.getLogger(__name__)

LEAST, MOST = 1, 100_000

_PAID = ("checkout.session.completed", "checkout.session.async_payment_succeeded")
_REFUNDED = ("refund.created", "refund.updated", "refund.failed")
_NO_DECIMALS = "BIF CLP DJF GNF JPY KMF KRW MGA PYG RWF VND VUV XAF XOF XPF"
_THREE_DECIMALS = "BHD JOD KWD OMR TND"


def takes_payments() -> bool:
    return bool(settings.STRIPE_SECRET_KEY and settings.STRIPE_WEBHOOK_SECRET)


def why_no_top_up(workspace: Workspace) -> str:
    """Empty if the workspace can pay by card."""
    if not takes_payments():
        return "This installation takes no card payments. Ask its operator for credit."
    if workspace.is_demo:
        return "This is a demo workspace, in which real credit could pay for nothing."
    return ""


def begin_top_up(*, actor: Actor, amount: Decimal) -> str:
    """Returns the address of the page on which to pay."""
    import stripe

    actor.require(Ability.MANAGE_MONEY)
    if reason := why_no_top_up(actor.workspace):
        raise Refusal("conflict", reason)
    units, rest = divmod(to_nanos(amount), _nanos_per_unit())
    if rest or not LEAST <= amount <= MOST:
        step = to_text(_nanos_per_unit())
        message = f"A top-up is from {LEAST} to {MOST:,} {settings.CURRENCY}, in steps of {step}."
        raise Refusal("invalid", message, field="amount")

    workspace = actor.workspace
    payment = Payment.objects.create(wallet_id=workspace.id, amount=to_nanos(amount), author=actor.user.email)
    back = settings.PUBLIC_URL + reverse("billing", args=[workspace.name])
    price: Any = {
        "currency": settings.CURRENCY.lower(),
        "unit_amount": units,
        "product_data": {"name": f"Sandglass credit for {workspace}"},
    }
    try:
        session = _client().v1.checkout.sessions.create(
            {
                "mode": "payment",
                "client_reference_id": str(payment.id),
                "line_items": [{"price_data": price, "quantity": 1}],
                "success_url": f"{back}?paid={payment.id}",
                "cancel_url": back,
            },
            {"idempotency_key": str(payment.id)},
        )
    except stripe.StripeError as error:
        logger.error("Stripe refused a checkout: %s", error)
        raise Refusal(
            "unavailable",
            "Stripe did not open a checkout, and nothing was charged. The portal's log says why.",
        ) from None

    Payment.objects.filter(id=payment.id).update(session_id=session.id)
    return str(session.url)


def receive_event(body: bytes, signature: str) -> None:
    import stripe

    if not takes_payments():
        raise Refusal("not_found", "This installation takes no card payments.")
    try:
        stripe.Webhook.construct_event(body, signature, settings.STRIPE_WEBHOOK_SECRET)
    except (ValueError, stripe.SignatureVerificationError):
        raise Refusal("invalid", "The event's signature is wrong or too old.") from None

    event = json.loads(body)
    if event["type"] in _PAID:
        _credit(event["data"]["object"])
    elif event["type"] in _REFUNDED:
        _refund(event["data"]["object"])


@transaction.atomic
def _credit(session: dict[str, Any]) -> None:
    """The Stripe account may sell other things too, whose events are passed over."""
    payment_id = as_id(session.get("client_reference_id") or "") or uuid.uuid4()
    payment = Payment.objects.filter(id=payment_id, session_id=session["id"]).first()
    if payment is None or session["payment_status"] != "paid":
        return

    wallet = lock_wallet(payment.wallet_id)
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


def _refund(refund: dict[str, Any]) -> None:
    if not (intent := refund.get("payment_intent")):
        return
    if not Payment.objects.filter(intent_id=intent).exists():
        # The refund may have overtaken its payment.
        for session in _client().v1.checkout.sessions.list({"payment_intent": intent}).data:
            _credit(session.to_dict())

    if payment := Payment.objects.filter(intent_id=intent).first():
        _post_refund(payment, refund)


@transaction.atomic
def _post_refund(payment: Payment, refund: dict[str, Any]) -> None:
    """A failed refund is posted and reversed, so an older event about it changes nothing when it comes."""
    wallet, amount, key = (
        lock_wallet(payment.wallet_id),
        refund["amount"] * _nanos_per_unit(),
        f"stripe:{refund['id']}",
    )
    if refund["status"] in ("failed", "canceled"):
        description = f"Card refund that did not go through ({refund['id']})"
        add_grant(
            wallet,
            Grant.Kind.PREPAID,
            amount,
            key=f"{key}:reversed",
            description=description,
            author="Stripe",
            posted_as=Posting.Kind.ADJUSTMENT,
        )
    take_back(
        wallet,
        Posting.Kind.REFUND,
        amount,
        key=key,
        description=f"Card refund ({refund['id']})",
        author="Stripe",
    )


def _nanos_per_unit() -> int:
    decimals = (
        0
        if settings.CURRENCY in _NO_DECIMALS.split()
        else 3
        if settings.CURRENCY in _THREE_DECIMALS.split()
        else 2
    )
    return int(NANOS_PER_UNIT // 10**decimals)


def _client() -> "StripeClient":
    import stripe

    addresses: Any = {"api": settings.STRIPE_API_BASE} if settings.STRIPE_API_BASE else {}
    return stripe.StripeClient(settings.STRIPE_SECRET_KEY, base_addresses=addresses, max_network_retries=2)
