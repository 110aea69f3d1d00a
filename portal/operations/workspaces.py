"""The Workspaces and Credit tabs."""

from typing import Any

from django import forms
from django.contrib import messages
from django.db import transaction
from django.db.models import Count
from django.http import HttpResponse

from billing import clock
from billing.credit.actions import change_credit, parse_expiry, set_allowance
from billing.ledger.grants import current_balance
from billing.models import Posting, Wallet
from billing.months import month_of
from billing.spending import spent_in
from billing.wallets import current_wallet, lock_wallet
from common.amounts import parse_amount
from common.forms.base import EditForm
from portal.operations.access import OperatorRequest, operator_page
from sandboxes.limits import MAX_LIMIT, set_limits
from sandboxes.models import Run, WorkspacePolicy
from workspaces.accounts.workspaces import workspace_named
from workspaces.models import Role, Workspace
from workspaces.web.forms import submitted
from workspaces.web.pages import go_to, paged, render_page

PAGE_ROWS = 25


@operator_page
def show_all(request: OperatorRequest) -> HttpResponse:
    search = request.GET.get("q", "").replace("\0", "").strip()
    found = Workspace.objects.filter(name__icontains=search).annotate(members=Count("memberships"))
    page = paged(request, found, PAGE_ROWS)
    context = {
        "tab": "workspaces",
        "page": page,
        "search": search,
        "rows": [_figures(row) for row in page.rows],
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
        "form": LimitsForm(**_form_options(found.wallet, found.policy)),
        **_figures(found),
    }
    return render_page(request, "operations/workspace.html", context)


@operator_page
def credit(request: OperatorRequest) -> HttpResponse:
    form = request.POST
    if request.method == "POST":
        is_new = change_credit(
            operator=request.operator,
            workspace=workspace_named(form.get("workspace", "")),
            kind=form.get("kind", ""),
            amount=parse_amount(form.get("amount", ""), signed=True),
            reference=form.get("reference", ""),
            reason=form.get("reason", ""),
            expires_at=parse_expiry(form.get("expires")),
        )
        messages.success(
            request, "Posted." if is_new else "That reference was posted before, so nothing changed."
        )
        return go_to(request, "operations_credit")

    postings = Posting.objects.filter(key__startswith="operator:").select_related("wallet__workspace")
    context = {
        "tab": "credit",
        "page": paged(request, postings.prefetch_related("entries__account"), PAGE_ROWS),
        "names": Workspace.objects.order_by("name").values_list("name", flat=True)[:1000],
    }
    return render_page(request, "operations/credit.html", context)


class LimitsForm(EditForm):
    def __init__(self, data: Any = None, *, fields: dict[str, forms.Field], initial: dict[str, Any]) -> None:
        self._dynamic = fields
        super().__init__(data, initial=initial)

    def dynamic_fields(self) -> dict[str, forms.Field]:
        return self._dynamic


def _form_options(wallet: Wallet, workspace_policy: WorkspacePolicy) -> dict[str, Any]:
    def limit(label: str, when_empty: str) -> forms.Field:
        widget = forms.NumberInput({"placeholder": when_empty})
        return forms.IntegerField(
            label=label, min_value=0, max_value=MAX_LIMIT, required=False, widget=widget
        )

    fields = {
        "allowance": forms.IntegerField(label="Monthly allowance", min_value=0),
        "sandboxes": limit("Sandboxes at once", "The default"),
        "commands": limit("Commands at once", "The default"),
        "storage_gib": limit("Storage quota, in GiB", "None"),
    }
    stored = (
        wallet.allowance_minutes,
        workspace_policy.max_running,
        workspace_policy.max_commands,
        workspace_policy.storage_quota_gib,
    )
    return {"fields": fields, "initial": dict(zip(fields, stored, strict=True))}


@transaction.atomic
def _save(request: OperatorRequest, workspace: Workspace) -> None:
    workspace_policy = WorkspacePolicy.objects.select_for_update(no_key=True).get(pk=workspace.id)
    edits = submitted(
        request, LimitsForm, **_form_options(lock_wallet(workspace.id), workspace_policy)
    ).edits()
    if "allowance" in edits:
        set_allowance(operator=request.operator, workspace=workspace, minutes=edits.pop("allowance"))
    set_limits(operator=request.operator, workspace=workspace, **edits)


def _figures(workspace: Workspace) -> dict[str, object]:
    wallet = current_wallet(workspace.id)
    return {
        "subject": workspace,
        "wallet": wallet,
        "balance": current_balance(wallet),
        "spent": spent_in(wallet, month_of(clock.now())),
        "running": Run.objects.filter(sandbox__workspace=workspace, ended_at=None).count(),
    }
