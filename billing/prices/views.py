"""The Prices tab."""

from django.db.models import OuterRef, Subquery
from django.http import HttpResponse

from billing.models import PriceList
from billing.prices.lists import lists_before_now, lists_from_now, prices_in, retired_sizes
from workspaces.auth.roles import Ability
from workspaces.web.pages import PageRequest, paged, render_page, workspace_page

EARLIER_LISTS = 10


@workspace_page
def show(request: PageRequest) -> HttpResponse:
    request.actor.require(Ability.SEE_USAGE)
    later = PriceList.objects.filter(starts_at__gt=OuterRef("starts_at")).order_by("starts_at")
    earlier = lists_before_now(request.actor.workspace.created_at).annotate(
        ends_at=Subquery(later.values("starts_at")[:1])
    )
    page = paged(request, earlier.prefetch_related("sizes"), EARLIER_LISTS, by="starts_at")
    context = {
        "page": page,
        "earlier_lists": [(each, prices_in(each).values()) for each in page.rows],
        "retired": retired_sizes(),
        "tab": "prices",
        "lists": [(each, prices_in(each).values()) for each in lists_from_now().prefetch_related("sizes")],
    }
    return render_page(request, "billing/prices/prices.html", context)
