"""The Credit and Ledger tabs."""

from django.db.models import Q, Sum
from django.http import HttpResponse

from billing.access import find_month, month_context, visible_wallet
from billing.credit.forms import LedgerForm
from billing.models import Account, Posting
from workspaces.web.forms import query_values
from workspaces.web.pages import PageRequest, paged, render_page, workspace_page


@workspace_page
def show(request: PageRequest) -> HttpResponse:
    wallet = visible_wallet(request.actor)
    live = wallet.accounts.filter(kind__in=[Account.Kind.CREDIT, Account.Kind.HELD], balance__gt=0)
    grants = wallet.grants.filter(accounts__in=live).annotate(
        left=Sum("accounts__balance"),
        reserved=Sum("accounts__balance", filter=Q(accounts__kind=Account.Kind.HELD), default=0),
    )
    holds = wallet.holds.filter(closed_at=None).annotate(reserved=Sum("accounts__balance", default=0))
    context = {
        "tab": "credit",
        "grants": grants.order_by("kind", "expires_at", "pk"),
        "holds": holds.order_by("created_at"),
    }
    return render_page(request, "billing/credit/credit.html", context)


@workspace_page
def ledger(request: PageRequest) -> HttpResponse:
    wallet = visible_wallet(request.actor)
    query = query_values(request, LedgerForm)
    month = find_month(wallet, query["month"])
    postings = wallet.postings.filter(month=month).prefetch_related("entries__account")
    if kind := query["kind"]:
        postings = postings.filter(kind=kind)

    page = paged(request, postings)
    context = {
        **month_context(wallet, month),
        "tab": "ledger",
        "page": page,
        "kinds": Posting.Kind.values,
        "kind": kind,
    }
    return render_page(request, "billing/credit/ledger.html", context)
