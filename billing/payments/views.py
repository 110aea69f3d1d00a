"""Sends the top-up form of the Billing page on to Stripe."""

from django.http import HttpResponse
from django.views.decorators.http import require_POST

from billing.payments import actions
from billing.payments.forms import TopUpForm
from workspaces.auth.roles import Ability
from workspaces.web.forms import submitted
from workspaces.web.pages import PageRequest, go_to, workspace_page


@require_POST
@workspace_page
def top_up(request: PageRequest) -> HttpResponse:
    request.actor.require(Ability.MANAGE_MONEY)
    amount = submitted(request, TopUpForm).cleaned_data["amount"]
    return go_to(request, actions.begin_top_up(actor=request.actor, amount=amount))
