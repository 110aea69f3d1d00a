"""The Workspace page's Webhooks tab, and each webhook's delivery log."""

from uuid import UUID

from django.contrib import messages
from django.db.models import OuterRef, QuerySet, Subquery
from django.http import HttpResponse
from django.views.decorators.http import require_POST

from workspaces.auth.roles import Ability
from workspaces.web.forms import submitted
from workspaces.web.pages import PageRequest, go_to, paged, render_page, stay, workspace_page
from workspaces.webhooks import actions
from workspaces.webhooks.forms import NewWebhookForm
from workspaces.webhooks.models import Delivery, Webhook

PAGE_ROWS = 30


@workspace_page
def show_all(request: PageRequest) -> HttpResponse:
    actor, secret = request.actor, None
    if request.method == "POST":
        actor.require(Ability.MANAGE_WORKSPACE)
        _, secret = actions.add_webhook(actor=actor, **submitted(request, NewWebhookForm).cleaned_data)

    context = {
        "tab": "webhooks",
        "webhooks": _with_latest_delivery(actions.visible_webhooks(actor).order_by("created_at")),
        "form": NewWebhookForm(),
        "secret": secret,
    }
    response = render_page(request, "workspaces/webhooks/webhooks.html", context, partials=("signing-key",))
    if secret:
        response["HX-Trigger-After-Swap"] = "changed"
    return response


@workspace_page
def show(request: PageRequest, webhook: UUID) -> HttpResponse:
    found = actions.find_webhook(request.actor, webhook)
    context = {"tab": "webhooks", "webhook": found, "page": paged(request, found.deliveries.all(), PAGE_ROWS)}
    return render_page(request, "workspaces/webhooks/webhook.html", context)


@require_POST
@workspace_page
def delete(request: PageRequest, webhook: UUID) -> HttpResponse:
    actions.delete_webhook(actor=request.actor, webhook=actions.find_webhook(request.actor, webhook))
    messages.success(request, "Deleted the webhook.")
    return go_to(request, "webhooks", request.actor.workspace.name)


@require_POST
@workspace_page
def enable(request: PageRequest, webhook: UUID) -> HttpResponse:
    actions.enable_webhook(actor=request.actor, webhook=actions.find_webhook(request.actor, webhook))
    return stay(request, "webhook", request.actor.workspace.name, webhook)


@require_POST
@workspace_page
def send_test(request: PageRequest, webhook: UUID) -> HttpResponse:
    actions.send_test(actor=request.actor, webhook=actions.find_webhook(request.actor, webhook))
    return stay(request, "webhook", request.actor.workspace.name, webhook)


@require_POST
@workspace_page
def redeliver(request: PageRequest, webhook: UUID, delivery: UUID) -> HttpResponse:
    found = actions.find_webhook(request.actor, webhook)
    actions.redeliver(actor=request.actor, webhook=found, delivery_id=delivery)
    return stay(request, "webhook", request.actor.workspace.name, webhook)


def _with_latest_delivery(webhooks: QuerySet[Webhook]) -> list[tuple[Webhook, Delivery | None]]:
    newest_first = Delivery.objects.filter(webhook=OuterRef("pk")).order_by("-created_at")
    found = list(webhooks.annotate(latest_id=Subquery(newest_first.values("id")[:1])))
    deliveries = Delivery.objects.in_bulk([webhook.latest_id for webhook in found if webhook.latest_id])
    return [(webhook, deliveries.get(webhook.latest_id)) for webhook in found]
