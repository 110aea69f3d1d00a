"""The routes of the Operations pages."""

from django.urls import path

from portal.operations import hosts, load, prices, workspaces

urlpatterns = [
    path("", hosts.show, name="operations"),
    path("hosts/act", hosts.act, name="operations_act_on_host"),
    path("hosts/<str:host>/", load.show, name="operations_host"),
    path("log/", hosts.log, name="operations_log"),
    path("prices/", prices.show, name="operations_prices"),
    path("prices/<str:day>/cancel", prices.cancel, name="operations_cancel_prices"),
    path("sizes", prices.add_size, name="operations_add_size"),
    path("sizes/act", prices.act_on_size, name="operations_act_on_size"),
    path("workspaces/", workspaces.show_all, name="operations_workspaces"),
    path("workspaces/<slug:name>/", workspaces.show, name="operations_workspace"),
    path("credit/", workspaces.credit, name="operations_credit"),
]
