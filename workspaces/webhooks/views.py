"""The Workspace page's Webhooks tab, and each webhook's delivery log."""

from typing import Any
from uuid import UUID

from django.contrib import messages
from django.http import HttpResponse

from common.errors import ApiError
from common.names import as_id
from workspaces.web.pages import PageRequest, go_to, paged, render_page, stay, workspace_page
from workspaces.webhooks import actions
from workspaces.webhooks.events import EVENTS

PAGE_ROWS = 30


@workspace_page
def show_all(request: PageRequest) -> HttpResponse:
    actor, form = request.actor, request.POST
    webhooks = actions.visible_webhooks(actor).order_by("created_at")
    context: dict[str, Any] = {"tab": "webhooks", "events": EVENTS}
    if request.method == "POST":
        try:
            _, context["secret"] = actions.add_webhook(
                actor=actor, url=form.get("url", ""), events=form.getlist("events")
            )
        except ApiError as error:
            context |= {"error": error, "url": form.get("url", ""), "chosen": form.getlist("events")}

    context["webhooks"] = [
        (webhook, webhook.deliveries.order_by("-created_at").first()) for webhook in webhooks
    ]
    response = render_page(request, "workspaces/webhooks/webhooks.html", context, partials=("new-webhook",))
    if "secret" in context:
        response["HX-Trigger-After-Swap"] = "changed"
    return response


@workspace_page
def show(request: PageRequest, webhook: UUID) -> HttpResponse:
    actor, found = request.actor, actions.find_webhook(request.actor, webhook)
    if request.method != "POST":
        page = paged(request, found.deliveries.all(), PAGE_ROWS)
        return render_page(
            request, "workspaces/webhooks/webhook.html", {"tab": "webhooks", "webhook": found, "page": page}
        )

    if "delete" in request.POST:
        actions.delete_webhook(actor=actor, webhook=found)
        messages.success(request, "The webhook is deleted.")
        return go_to(request, "webhooks", actor.workspace.name)

    if "enable" in request.POST:
        actions.enable_webhook(actor=actor, webhook=found)
    elif delivery_id := as_id(request.POST.get("resend", "")):
        actions.redeliver(actor=actor, webhook=found, delivery_id=delivery_id)
    else:
        actions.send_test(actor=actor, webhook=found)
    return stay(request, "webhook", actor.workspace.name, found.id)
