"""The Sizes and prices tab."""

from datetime import date, datetime
from typing import Any

from django.contrib import messages
from django.db import transaction
from django.http import HttpResponse
from django.views.decorators.http import require_POST

from billing import clock
from billing.models import PriceList
from billing.months import start_of_day
from billing.prices import schedule
from billing.prices.lists import lists_from_now, price_list_at, prices_in, retired_sizes
from billing.prices.schedule import SIZE
from common.errors import ApiError
from common.quantities import parse_day
from portal.operations.access import OperatorRequest, operator_page
from portal.operations.forms import NewSizeForm, PricesForm, ScheduledDayForm, SizeActionForm
from sandboxes.hosts import sizes
from sandboxes.hosts.placement import list_size_availability
from sandboxes.models import Size
from workspaces.web.forms import query_values, submitted
from workspaces.web.pages import go_to, render_page, stay


@operator_page
def show(request: OperatorRequest) -> HttpResponse:
    day = query_values(request, ScheduledDayForm)["day"]
    if request.method == "POST":
        return _change_prices(request, day)

    shown = _price_list(day)
    prices = prices_in(shown)
    blocking_reasons = {each.size: each.blocking_reason for each in list_size_availability()}
    context = {
        "tab": "prices",
        "form": PricesForm(price_list=shown, is_scheduled=day is not None),
        "size_form": NewSizeForm(),
        "editing": shown if day else None,
        "retired": retired_sizes(),
        "sizes": [
            (size, prices[size.name], blocking_reasons.get(size))
            for size in Size.objects.filter(name__in=prices)
        ],
        "scheduled": [
            (each, prices_in(each).values(), schedule.describe_changes(each))
            for each in lists_from_now().prefetch_related("sizes")[1:]
        ],
    }
    return render_page(request, "operations/prices.html", context)


@require_POST
@operator_page
def cancel(request: OperatorRequest, day: str) -> HttpResponse:
    schedule.cancel_prices(operator=request.operator, day=parse_day(day))
    messages.success(request, "That change of prices is cancelled.")
    return stay(request, "operations_prices")


@require_POST
@operator_page
def add_size(request: OperatorRequest) -> HttpResponse:
    size = sizes.add_size(operator=request.operator, **submitted(request, NewSizeForm).cleaned_data)
    messages.success(request, f"The size {size} is on offer.")
    return stay(request, "operations_prices")


@require_POST
@operator_page
def act_on_size(request: OperatorRequest) -> HttpResponse:
    values = submitted(request, SizeActionForm).cleaned_data
    if values["action"] == "make_default":
        sizes.make_default(operator=request.operator, name=values["size"])
    else:
        sizes.set_offered(operator=request.operator, name=values["size"], offered=values["action"] == "offer")
    return stay(request, "operations_prices")


def _price_list(day: date | None) -> PriceList:
    return schedule.scheduled_list(day) if day else price_list_at(clock.now())


@transaction.atomic
def _change_prices(request: OperatorRequest, day: date | None) -> HttpResponse:
    schedule.lock_prices()
    shown = _price_list(day)
    form = submitted(request, PricesForm, price_list=shown, is_scheduled=day is not None)
    edits = {name: value for name, value in form.edits().items() if name != "starts_on"}
    starts_at = start_of_day(starts_on) if (starts_on := form.cleaned_data.get("starts_on")) else None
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
