"""The Workspaces and Credit tabs."""

from collections.abc import Sequence

from django.contrib import messages
from django.db import transaction
from django.db.models import Count
from django.http import HttpResponse

from billing import clock
from billing.credit.actions import change_credit, set_allowance
from billing.ledger.grants import current_balances
from billing.models import Posting
from billing.months import month_of
from billing.spending import spending_in
from billing.wallets import current_wallets, lock_wallet
from portal.operations.access import OperatorRequest, operator_page
from portal.operations.forms import CreditForm, CreditLinkForm, LimitsForm, WorkspaceSearchForm
from sandboxes.limits import set_limits
from sandboxes.models import Run, WorkspacePolicy
from workspaces.accounts.workspaces import workspace_named
from workspaces.models import Role, Workspace
from workspaces.web.forms import queried, query_values, submitted
from workspaces.web.pages import go_to, paged, render_page

PAGE_ROWS = 25


@operator_page
def show_all(request: OperatorRequest) -> HttpResponse:
    form = queried(request, WorkspaceSearchForm)
    search = form.cleaned_data.get("q", "")
    found = Workspace.objects.filter(name__icontains=search).annotate(members=Count("memberships"))
    page = paged(request, found, PAGE_ROWS)
    context = {
        "tab": "workspaces",
        "page": page,
        "form": form,
        "rows": _figures(page.rows),
    }
    return render_page(request, "operations/workspaces.html", context)


@operator_page
def show(request: OperatorRequest, name: str) -> HttpResponse:
    found = workspace_named(name)
    if request.method == "POST":
        _save(request, found)
        messages.success(request, "Saved.")
        return go_to(request, "operations_workspace", found.name)

    context = {
        "tab": "workspaces",
        "owners": found.memberships.filter(role=Role.OWNER).values_list("user__email", flat=True),
        "form": LimitsForm(wallet=found.wallet, policy=found.policy),
        **_figures([found])[0],
    }
    return render_page(request, "operations/workspace.html", context)


@operator_page
def credit(request: OperatorRequest) -> HttpResponse:
    if request.method == "POST":
        is_new = change_credit(operator=request.operator, **submitted(request, CreditForm).cleaned_data)
        messages.success(
            request, "Posted." if is_new else "That reference was posted before, so nothing changed."
        )
        return go_to(request, "operations_credit")

    postings = Posting.objects.filter(key__startswith="operator:").select_related("wallet__workspace")
    context = {
        "tab": "credit",
        "form": CreditForm(initial=query_values(request, CreditLinkForm)),
        "page": paged(request, postings.prefetch_related("entries__account"), PAGE_ROWS),
        "names": Workspace.objects.order_by("name").values_list("name", flat=True)[:1000],
    }
    return render_page(request, "operations/credit.html", context)


@transaction.atomic
def _save(request: OperatorRequest, workspace: Workspace) -> None:
    workspace_policy = WorkspacePolicy.objects.select_for_update(no_key=True).get(pk=workspace.id)
    wallet = lock_wallet(workspace.id)
    edits = submitted(request, LimitsForm, wallet=wallet, policy=workspace_policy).edits()
    if "allowance" in edits:
        set_allowance(operator=request.operator, workspace=workspace, minutes=edits.pop("allowance"))
    set_limits(operator=request.operator, workspace=workspace, **edits)


def _figures(workspaces: Sequence[Workspace]) -> list[dict[str, object]]:
    wallets = current_wallets([workspace.id for workspace in workspaces])
    balances = current_balances(wallets.values())
    spending = spending_in(wallets.values(), month_of(clock.now()))
    live = Run.objects.filter(sandbox__workspace__in=workspaces, ended_at=None)
    running = dict(live.values_list("sandbox__workspace").annotate(Count("pk")))
    return [
        {
            "subject": workspace,
            "wallet": wallets[workspace.id],
            "balance": balances[workspace.id],
            "spent": spending[workspace.id],
            "running": running.get(workspace.id, 0),
        }
        for workspace in workspaces
    ]
