"""Sends the top-up form of the Billing page on to Stripe."""

from django.http import HttpResponse
from django.views.decorators.http import require_POST

from billing.payments import actions
from common.amounts import parse_amount
from workspaces.web.pages import PageRequest, go_to, workspace_page


@require_POST
@workspace_page
def top_up(request: PageRequest) -> HttpResponse:
    return go_to(
        request,
        actions.begin_top_up(actor=request.actor, amount=parse_amount(request.POST.get("amount", ""))),
    )
