"""The routes for webhooks and their deliveries."""

from datetime import datetime
from typing import Any, Literal
from uuid import UUID

from django.db import transaction
from ninja import Router, Schema
from pydantic import Field

from common.paging import DEFAULT_LIMIT, page_of
from workspaces.web.api import ApiRequest, Body, IdempotencyKey, Limit
from workspaces.web.idempotency import creates
from workspaces.webhooks import actions
from workspaces.webhooks.events import EVENTS

router = Router(tags=["Webhooks"])


class WebhookSchema(Schema):
    id: UUID
    origin: str = Field(description="The rest of the URL is kept secret.")
    events: list[str] = Field(description="Empty means all events.")
    created_at: datetime
    disabled_at: datetime | None = Field(description="While the webhook is disabled, its events stay queued.")
    disabled_reason: str


class AddedWebhook(WebhookSchema):
    secret: str = Field(description="The signing key. It is not shown again.")


class WebhookList(Schema):
    webhooks: list[WebhookSchema]
    next_cursor: str | None


class NewWebhook(Body):
    url: str
    events: list[str] = Field([], description=f"Empty for all events, or some of {', '.join(EVENTS)}.")


class Attempt(Schema):
    at: datetime
    status: int | None
    error: str | None
    milliseconds: int


class DeliverySchema(Schema):
    id: UUID
    event: str
    body: str
    state: Literal["pending", "delivered", "failed"]
    created_at: datetime
    due_at: datetime | None
    attempts: list[Attempt]


class DeliveryList(Schema):
    deliveries: list[DeliverySchema]
    next_cursor: str | None


@router.get("/webhooks", response=WebhookList, summary="List the webhooks")
def list_webhooks(request: ApiRequest, cursor: str | None = None, limit: Limit = DEFAULT_LIMIT) -> Any:
    page = page_of(actions.visible_webhooks(request.auth), cursor, limit)
    return {"webhooks": page.rows, "next_cursor": page.next_cursor}


@router.post("/webhooks", response={201: AddedWebhook}, summary="Add a webhook")
@transaction.atomic
@creates
def add_webhook(request: ApiRequest, payload: NewWebhook, key: IdempotencyKey = "") -> AddedWebhook:
    webhook, secret = actions.add_webhook(actor=request.auth, **dict(payload))
    return AddedWebhook(**dict(WebhookSchema.from_orm(webhook)), secret=secret)


@router.delete("/webhooks/{webhook}", response=WebhookSchema, summary="Delete a webhook and its log")
def delete_webhook(request: ApiRequest, webhook: UUID) -> Any:
    actions.delete_webhook(actor=request.auth, webhook=(found := actions.find_webhook(request.auth, webhook)))
    return found


@router.post(
    "/webhooks/{webhook}/enable",
    response=WebhookSchema,
    summary="Enable a webhook, and send its queued events",
)
def enable_webhook(request: ApiRequest, webhook: UUID) -> Any:
    return actions.enable_webhook(actor=request.auth, webhook=actions.find_webhook(request.auth, webhook))


@router.post("/webhooks/{webhook}/test", response=DeliverySchema, summary="Send a `test` event to a webhook")
def send_test(request: ApiRequest, webhook: UUID) -> Any:
    return actions.send_test(actor=request.auth, webhook=actions.find_webhook(request.auth, webhook))


@router.get("/webhooks/{webhook}/deliveries", response=DeliveryList, summary="List deliveries, newest first")
def list_deliveries(
    request: ApiRequest, webhook: UUID, cursor: str | None = None, limit: Limit = DEFAULT_LIMIT
) -> Any:
    page = page_of(actions.find_webhook(request.auth, webhook).deliveries.all(), cursor, limit)
    return {"deliveries": page.rows, "next_cursor": page.next_cursor}


@router.post(
    "/webhooks/{webhook}/deliveries/{delivery}/resend",
    response=DeliverySchema,
    summary="Send a delivery again",
)
def redeliver(request: ApiRequest, webhook: UUID, delivery: UUID) -> Any:
    found = actions.find_webhook(request.auth, webhook)
    return actions.redeliver(actor=request.auth, webhook=found, delivery_id=delivery)
