"""The routes of the Operations pages."""

from django.urls import path

from portal.operations import hosts, prices, workspaces

urlpatterns = [
    path("", hosts.show, name="operations"),
    path("log/", hosts.log, name="operations_log"),
    path("prices/", prices.show, name="operations_prices"),
    path("sizes", prices.change_sizes, name="operations_sizes"),
    path("workspaces/", workspaces.show_all, name="operations_workspaces"),
    path("workspaces/<slug:name>/", workspaces.show, name="operations_workspace"),
    path("credit/", workspaces.credit, name="operations_credit"),
]
