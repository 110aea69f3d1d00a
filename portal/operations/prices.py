"""The Sizes and prices tab."""

from datetime import datetime
from typing import Any

from django import forms
from django.contrib import messages
from django.db import transaction
from django.http import HttpResponse
from django.views.decorators.http import require_POST

from billing import clock
from billing.fields import AmountField, MultiplierField
from billing.models import Meter, PriceList
from billing.months import start_of_day
from billing.prices import schedule
from billing.prices.lists import lists_from_now, price_list_at, prices_in
from billing.prices.schedule import SIZE
from common.amounts import parse_multiplier
from common.errors import ApiError
from common.forms.base import EditForm
from common.quantities import parse_day
from portal.operations.access import OperatorRequest, operator_page, whole_number
from sandboxes.hosts import sizes
from sandboxes.hosts.placement import list_size_availability
from sandboxes.models import Size
from workspaces.web.forms import submitted
from workspaces.web.pages import go_to, render_page

# The names that a price list has for the form's fields, where they differ.
_TERM_OF = {
    "rate": "nanos_per_minute",
    **{name: f"{name}_seconds" for name in ("minimum", "increment", "persistent_increment")},
    **{meter: f"{meter}_nanos" for meter in Meter.values},
}


@operator_page
def show(request: OperatorRequest) -> HttpResponse:
    if day := request.POST.get("cancel"):
        schedule.cancel_prices(operator=request.operator, day=parse_day(day))
        messages.success(request, "That change of prices is cancelled.")
        return go_to(request, "operations_prices")
    if request.method == "POST":
        return _change_prices(request)

    shown = _shown_list(request)
    form, prices = PricesForm(**_form_options(shown)), prices_in(shown)
    blocking_reasons = {
        availability.size: availability.blocking_reason for availability in list_size_availability()
    }
    context = {
        "tab": "prices",
        "form": form,
        "editing": shown if request.GET.get("from") else None,
        "meters": [(meter, form[meter.value], form[f"{meter.value}_included"]) for meter in Meter],
        "sizes": [
            (size, prices[size.name], blocking_reasons.get(size), form[SIZE + size.name])
            for size in Size.objects.filter(name__in=prices)
        ],
        "scheduled": [
            (each, prices_in(each).values(), schedule.describe_changes(each)) for each in lists_from_now()[1:]
        ],
    }
    return render_page(request, "operations/prices.html", context)


@require_POST
@operator_page
def change_sizes(request: OperatorRequest) -> HttpResponse:
    form, operator = request.POST, request.operator
    if name := form.get("default"):
        sizes.make_default(operator=operator, name=name)
    elif name := form.get("retire") or form.get("offer"):
        sizes.set_offered(operator=operator, name=name, offered="offer" in form)
    else:
        sizes.add_size(
            operator=operator,
            vcpus=whole_number(request, "vcpus") or 0,
            memory_gb=whole_number(request, "memory_gb") or 0,
            multiplier=parse_multiplier(form.get("multiplier", "")),
        )
    return go_to(request, "operations_prices")


def _shown_list(request: OperatorRequest) -> PriceList:
    day = request.GET.get("from")
    return schedule.scheduled_list(parse_day(day)) if day else price_list_at(clock.now())


class PricesForm(EditForm):
    def __init__(self, data: Any = None, *, fields: dict[str, forms.Field], initial: dict[str, Any]) -> None:
        self._dynamic = fields
        super().__init__(data, initial=initial)

    def dynamic_fields(self) -> dict[str, forms.Field]:
        return self._dynamic


def _form_options(price_list: PriceList) -> dict[str, Any]:
    values = schedule.values_of(price_list)
    fields: dict[str, forms.Field] = {
        "rate": AmountField(label="A minute at 1×"),
        "minimum": forms.IntegerField(label="Minimum", min_value=0),
        "increment": forms.IntegerField(label="Increment", min_value=1),
        "persistent_increment": forms.IntegerField(label="Increment when persistent", min_value=1),
    }
    for meter in Meter:
        fields[meter.value] = AmountField(label=meter.label)
        fields[f"{meter.value}_included"] = forms.IntegerField(
            label=f"{meter.label} free a month", min_value=0
        )
    for name in values:
        if name.startswith(SIZE):
            fields[name] = MultiplierField(label=f"Multiplier of {name.removeprefix(SIZE)}")
    return {"fields": fields, "initial": {name: values[_TERM_OF.get(name, name)] for name in fields}}


@transaction.atomic
def _change_prices(request: OperatorRequest) -> HttpResponse:
    schedule.lock_prices()
    shown, day = _shown_list(request), request.POST.get("from")
    starts_at = start_of_day(parse_day(day)) if day else None
    edits = {
        _TERM_OF.get(name, name): value
        for name, value in submitted(request, PricesForm, **_form_options(shown)).edits().items()
    }
    if starts_at and starts_at != shown.starts_at:
        _refuse_overwriting_unseen(starts_at, edits)

    price_list = schedule.change_prices(
        operator=request.operator,
        starts_at=starts_at,
        multipliers={
            name.removeprefix(SIZE): value for name, value in edits.items() if name.startswith(SIZE)
        },
        **{name: value for name, value in edits.items() if not name.startswith(SIZE)},
    )
    messages.success(request, f"The new prices hold from {price_list.starts_at:%-d %B %Y, %H:%M} UTC.")
    return go_to(request, "operations_prices")


def _refuse_overwriting_unseen(starts_at: datetime, edits: dict[str, Any]) -> None:
    """The form showed the prices of another day, and this day's list may set the same ones."""
    if target := PriceList.objects.filter(starts_at=starts_at).first():
        values = schedule.values_of(target)
        if any(edits[name] != values[name] for name in edits.keys() & target.changed):
            raise ApiError(
                "conflict",
                f"A change is already scheduled for {starts_at:%-d %B %Y}: "
                f"{', '.join(schedule.describe_changes(target))}. Use its Edit button to replace that.",
            )
