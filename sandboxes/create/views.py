"""The New sandbox page."""

from dataclasses import replace
from typing import Any

from django.conf import settings
from django.contrib import messages
from django.http import HttpResponse
from django.urls import reverse
from django.views.decorators.http import require_POST
from django_htmx.http import replace_url

from billing import clock
from billing.access import visible_balance
from billing.prices.lists import current_prices, price_list_at
from common.errors import ApiError
from sandboxes.create.actions import create_sandbox, sandbox_created_with
from sandboxes.create.command_line import command_line
from sandboxes.create.forms import NewSandboxForm, SubmitterForm
from sandboxes.create.presets import save_preset
from sandboxes.developers.limits import is_held_to_presets
from sandboxes.options import CreateRequest
from sandboxes.presets.access import shown_options, visible_presets
from sandboxes.presets.models import Preset
from workspaces.auth.actors import Actor
from workspaces.auth.roles import Ability
from workspaces.web.forms import drafted, queried, submitted
from workspaces.web.pages import PageRequest, go_to, render_page, workspace_page
from workspaces.web.submissions import submission_key


@workspace_page
def show(request: PageRequest) -> HttpResponse:
    actor = request.actor
    actor.require(Ability.MANAGE_SANDBOXES)
    if request.method == "POST":
        options = CreateRequest(**submitted(request, NewSandboxForm, actor=actor).options())
        is_preset = drafted(request, SubmitterForm).cleaned_data["as_preset"]
        return _save_as_preset(request, options) if is_preset else create_and_open(request, options)

    context: dict[str, Any] = {"cards": describe_presets(list(visible_presets(actor)))}
    if not is_held_to_presets(actor):
        form = queried(request, NewSandboxForm, actor=actor, is_draft=True)
        context |= {"form": form, **_summary(actor, form)}
    return render_page(request, "sandboxes/create/new.html", context)


@require_POST
@workspace_page
def summary(request: PageRequest) -> HttpResponse:
    """It changes nothing, and is a POST only to keep the values of variables out of the address."""
    actor = request.actor
    actor.require(Ability.MANAGE_SANDBOXES)
    form = drafted(request, NewSandboxForm, actor=actor, is_draft=True)

    response = render_page(request, "sandboxes/create/summary.html", _summary(actor, form))
    return replace_url(
        response, f"{reverse('new_sandbox', args=[actor.workspace.name])}?{form.query_string()}"
    )


def describe_presets(presets: list[Preset]) -> list[dict[str, Any]]:
    prices = current_prices() if presets else {}
    return [
        {
            "preset": preset,
            "options": shown_options(preset),
            "price": prices.get(preset.options.get("size", "")),
        }
        for preset in presets
    ]


def create_and_open(request: PageRequest, options: CreateRequest) -> HttpResponse:
    actor, key = request.actor, submission_key(request)
    try:
        sandbox = create_sandbox(actor=actor, options=options, idempotency_key=key)
    except ApiError as error:
        # After a failed clone or boot the sandbox exists, and its own page is the place to try again.
        if not (failed := sandbox_created_with(actor, key)):
            raise
        messages.error(request, error.page_message)
        sandbox = failed
    return go_to(request, "sandbox", actor.workspace.name, sandbox.id)


def _save_as_preset(request: PageRequest, options: CreateRequest) -> HttpResponse:
    request.actor.require(Ability.MANAGE_WORKSPACE)
    if not options.name:
        raise ApiError("invalid", "Give the preset a name.", field="name")
    preset = save_preset(actor=request.actor, name=options.name, options=replace(options, name=None))
    messages.success(request, f"Saved the preset {preset}.")
    return go_to(request, "new_sandbox", request.actor.workspace.name)


def _summary(actor: Actor, form: NewSandboxForm) -> dict[str, Any]:
    options = form.options()
    availability = form.sizes[options.get("size") or form.default_size_name()]
    price = availability.price.persistent if options["persistent"] else availability.price
    in_page_order = {name: options[name] for name in (*form.prominent, *options) if name in options}
    return {
        "availability": availability,
        "is_persistent": options["persistent"],
        "is_fetch_only": options.get("push") is False,
        "has_variables": "env" in options,
        "price": price,
        "prices": price_list_at(clock.now()),
        "balance": visible_balance(actor) if actor.can(Ability.SEE_MONEY) else None,
        "hold_seconds": price.tariff.billable(settings.HOLD_SECONDS),
        "least_cost": price.tariff.bill(0),
        "reserved": price.tariff.opening_cost,
        "command_line": command_line(in_page_order),
        "invalid_labels": [field.label for field in form if field.errors],
    }
