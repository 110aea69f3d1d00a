"""Downloads a statement's PDF, and saves the company's details from the Statements tab."""

from django.contrib import messages
from django.db import transaction
from django.http import HttpResponse, StreamingHttpResponse
from django.views.decorators.http import require_POST

from billing.documents.actions import set_company
from billing.documents.downloads import statement_download
from billing.documents.forms import CompanyForm
from billing.models import Company
from billing.wallets import lock_wallet
from workspaces.auth.roles import Ability
from workspaces.web.forms import submitted
from workspaces.web.pages import PageRequest, stay, workspace_page


@workspace_page
def download(request: PageRequest, month: str) -> StreamingHttpResponse:
    return statement_download(request.actor, month)


@require_POST
@workspace_page
def change_company(request: PageRequest) -> HttpResponse:
    actor = request.actor
    actor.require(Ability.MANAGE_MONEY)
    with transaction.atomic():
        company = Company.of(lock_wallet(actor.workspace.id))
        set_company(actor=actor, **submitted(request, CompanyForm, company=company).changes())
    messages.success(request, "Saved. Each statement's PDF now has these details.")
    return stay(request, "statements", actor.workspace.name)
