"""The Billing page."""

from django.http import HttpResponse

from billing.access import visible_holds
from billing.outlook import outlook_of
from billing.prices import current_prices
from workspaces.pages.frame import PageRequest, render_page, workspace_page
from workspaces.paging import page_of


@workspace_page
def show(request: PageRequest) -> HttpResponse:
    context = {
        "outlook": outlook_of(request.actor),
        "prices": current_prices().values(),
        "page": page_of(visible_holds(request.actor), request.GET.get("cursor"), 25),
    }
    return render_page(request, "billing/overview.html", context)
