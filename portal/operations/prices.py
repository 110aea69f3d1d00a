"""The Sizes and prices tab."""

from django.contrib import messages
from django.http import HttpResponse
from django.views.decorators.http import require_POST

from billing.models import Meter
from billing.money import to_nanos
from billing.months import start_of_day
from billing.pricing.prices import change_prices, lists_from_now, prices_in, reminder_of_later_list
from common.amounts import parse_amount, parse_multiplier
from common.quantities import parse_day
from portal.operations.access import OperatorRequest, operator_page, whole_number
from sandboxes.actions import sizes
from sandboxes.hosts.placement import offers
from sandboxes.models import Size
from workspaces.pages.frame import go_to, render_page


@operator_page
def show(request: OperatorRequest) -> HttpResponse:
    if request.method == "POST":
        return _change_prices(request)

    current, *scheduled = lists_from_now()
    prices, obstacles = prices_in(current), {offer.size: offer.obstacle for offer in offers()}
    context = {
        "tab": "prices",
        "current": current,
        "sizes": [
            (size, prices[size.name], obstacles.get(size)) for size in Size.objects.filter(name__in=prices)
        ],
        "scheduled": [(price_list, prices_in(price_list).values()) for price_list in scheduled],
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


def _change_prices(request: OperatorRequest) -> HttpResponse:
    form = request.POST
    price_list = change_prices(
        operator=request.operator,
        starts_at=start_of_day(parse_day(form.get("from", ""))) if form.get("from") else None,
        nanos_per_minute=to_nanos(parse_amount(form.get("rate", ""))),
        multipliers={
            name.removeprefix("size:"): parse_multiplier(form.get(name, ""))
            for name in form
            if name.startswith("size:")
        },
        minimum_seconds=whole_number(request, "minimum"),
        increment_seconds=whole_number(request, "increment"),
        persistent_increment_seconds=whole_number(request, "persistent_increment"),
        **{f"{meter}_included": whole_number(request, f"{meter}_included") for meter in Meter.values},
        **{
            f"{meter}_nanos": to_nanos(parse_amount(form.get(meter, "")))
            for meter in Meter.values
            if meter in form
        },
    )
    messages.success(request, f"The new prices hold from {price_list.starts_at:%-d %B %Y, %H:%M} UTC.")
    if reminder := reminder_of_later_list(price_list):
        messages.warning(request, reminder)
    return go_to(request, "operations_prices")
