"""The New sandbox page."""

import shlex
import uuid
from typing import Any

from django.conf import settings
from django.http import HttpResponse, QueryDict

from billing.access import visible_balance
from billing.holds import opening_cost
from sandboxes.actions import create
from sandboxes.hosts.placement import default_offer, offers
from sandboxes.quantities import format_seconds
from workspaces.pages.frame import PageRequest, go_to, render_page, workspace_page
from workspaces.refusals import Refusal
from workspaces.roles import Ability

_LIFETIMES = ["30m", "1h", "2h", "4h", format_seconds(create.MAX_TTL_SECONDS)]


@workspace_page
def show(request: PageRequest) -> HttpResponse:
    actor = request.actor
    actor.require(Ability.MANAGE_SANDBOXES)
    form = request.POST if request.method == "POST" else request.GET

    refusal = None
    if request.method == "POST":
        try:
            sandbox = create.create_sandbox(
                actor=actor, order=_order(form), idempotency_key=form.get("key", "")
            )
            return go_to(request, "sandbox", actor.workspace.name, sandbox.id)
        except Refusal as error:
            refusal = error

    context = {**_choices(form), "balance": visible_balance(actor), "refusal": refusal, "key": uuid.uuid4()}
    return render_page(request, "sandboxes/new.html", context, partials=("order", "summary"))


def _order(form: QueryDict) -> create.Order:
    return create.Order(
        name=form.get("name", "").strip() or None,
        size=form.get("size") or None,
        disk_gib=form.get("disk") or None,
        ttl=form.get("ttl") or None,
    )


def _choices(form: QueryDict) -> dict[str, Any]:
    choices = offers()
    offer = next((offer for offer in choices if offer.size.name == form.get("size")), default_offer(choices))
    order = _order(form)
    return {
        "offers": choices,
        "offer": offer,
        "order": order,
        "limits": create,
        "lifetimes": _LIFETIMES,
        "ttl": order.ttl or _LIFETIMES[-1],
        "hold_seconds": settings.HOLD_SECONDS,
        "reserved": opening_cost(offer.price.tariff),
        "command_line": _command_line(order, offer.size.name),
    }


def _command_line(order: create.Order, size: str) -> str:
    options = {"--name": order.name, "--size": size}
    if order.disk_gib not in (None, str(create.DEFAULT_DISK_GIB)):
        options["--disk"] = str(order.disk_gib)
    if order.ttl not in (None, _LIFETIMES[-1]):
        options["--ttl"] = str(order.ttl)

    words = [word for option, value in options.items() if value for word in (option, value)]
    return shlex.join(["sandglass", "sandboxes", "create", *words])
