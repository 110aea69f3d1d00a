"""The Prices tab."""

from django.http import HttpResponse

from billing.prices.lists import lists_from_now, prices_in
from workspaces.auth.roles import Ability
from workspaces.web.pages import PageRequest, render_page, workspace_page


@workspace_page
def show(request: PageRequest) -> HttpResponse:
    request.actor.require(Ability.SEE_USAGE)
    context = {
        "tab": "prices",
        "lists": [(price_list, prices_in(price_list).values()) for price_list in lists_from_now()],
    }
    return render_page(request, "billing/prices/prices.html", context)
