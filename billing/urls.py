"""The routes of the billing pages, below a workspace's URL."""

from django.urls import path

from billing.budgets import views as budgets
from billing.credit import views as credit
from billing.documents import views as documents
from billing.payments import views as payments
from billing.prices import views as prices
from billing.reports import overview
from billing.reports import views as reports

urlpatterns = [
    path("billing/", overview.show, name="billing"),
    path("billing/budgets/", budgets.show, name="budgets"),
    path("billing/budget", budgets.change_budget, name="change_budget"),
    path("billing/budget/remove", budgets.remove_budget, name="remove_budget"),
    path("billing/top-up", payments.top_up, name="top_up"),
    path("billing/credit/", credit.show, name="credit"),
    path("billing/export", reports.export, name="export"),
    path("billing/ledger/", credit.ledger, name="ledger"),
    path("billing/prices/", prices.show, name="prices"),
    path("billing/statements/", reports.statements, name="statements"),
    path("billing/statements/<str:month>/", reports.statement, name="statement"),
    path("billing/statements/<str:month>/pdf", documents.download, name="statement_pdf"),
    path("billing/company", documents.change_company, name="change_company"),
    path("billing/totals/", reports.totals, name="totals"),
    path("billing/usage/", reports.usage, name="usage"),
]
