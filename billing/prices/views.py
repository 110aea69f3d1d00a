"""The Prices tab."""

from datetime import datetime

from django.http import HttpResponse

from billing.models import PriceList
from billing.prices.lists import lists_before_now, lists_from_now, prices_in, retired_sizes
from workspaces.auth.roles import Ability
from workspaces.web.pages import PageRequest, paged, render_page, workspace_page

EARLIER_LISTS = 10


@workspace_page
def show(request: PageRequest) -> HttpResponse:
    request.actor.require(Ability.SEE_USAGE)
    page = paged(request, lists_before_now(request.actor.workspace.created_at), EARLIER_LISTS, by="starts_at")
    context = {
        "page": page,
        "earlier_lists": [(each, _end_of(each), prices_in(each).values()) for each in page.rows],
        "retired": retired_sizes(),
        "tab": "prices",
        "lists": [(price_list, prices_in(price_list).values()) for price_list in lists_from_now()],
    }
    return render_page(request, "billing/prices/prices.html", context)


def _end_of(price_list: PriceList) -> datetime:
    return PriceList.objects.filter(starts_at__gt=price_list.starts_at).earliest("starts_at").starts_at
