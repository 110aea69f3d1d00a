"""The routes of the pages about money, below a workspace's."""

from django.urls import path

from billing.reports import overview, views

urlpatterns = [
    path("billing/", overview.show, name="billing"),
    path("billing/budget", overview.change_budget, name="change_budget"),
    path("billing/top-up", overview.top_up, name="top_up"),
    path("billing/credit/", views.credit, name="credit"),
    path("billing/export", views.export, name="export"),
    path("billing/ledger/", views.ledger, name="ledger"),
    path("billing/prices/", views.prices, name="prices"),
    path("billing/statements/", views.statements, name="statements"),
    path("billing/statements/<str:month>/", views.statement, name="statement"),
    path("billing/totals/", views.totals, name="totals"),
    path("billing/usage/", views.usage, name="usage"),
]
