"""The routes of the pages about money, below a workspace's."""

from django.urls import path

from billing.pages import details, overview

urlpatterns = [
    path("billing/", overview.show, name="billing"),
    path("billing/budget", overview.change_budget, name="change_budget"),
    path("billing/top-up", overview.top_up, name="top_up"),
    path("billing/credit/", details.credit, name="credit"),
    path("billing/export", details.export, name="export"),
    path("billing/ledger/", details.ledger, name="ledger"),
    path("billing/prices/", details.prices, name="prices"),
    path("billing/statements/", details.statements, name="statements"),
    path("billing/statements/<str:month>/", details.statement, name="statement"),
    path("billing/totals/", details.totals, name="totals"),
    path("billing/usage/", details.usage, name="usage"),
]
