"""The routes of the pages about sandboxes, below a workspace's."""

from django.urls import path

from sandboxes.pages import commands, listing, metrics, network, new

urlpatterns = [
    path("sandboxes/", listing.show, name="sandboxes"),
    path("sandboxes/act", listing.act, name="act_on_sandboxes"),
    path("new-sandbox/", new.show, name="new_sandbox"),
    path("sandboxes/<str:sandbox>/", commands.show, name="sandbox"),
    path("sandboxes/<str:sandbox>/commands/", commands.show, name="commands"),
    path("sandboxes/<str:sandbox>/commands/run", commands.run, name="run_command"),
    path("sandboxes/<str:sandbox>/commands/<str:command>/", commands.show, name="command"),
    path("sandboxes/<str:sandbox>/commands/<str:command>/kill", commands.kill, name="kill_command"),
    path("sandboxes/<str:sandbox>/commands/<str:command>/output", commands.download, name="command_output"),
    path("sandboxes/<str:sandbox>/download", listing.download, name="download"),
    path("sandboxes/<str:sandbox>/metrics/", metrics.show, name="metrics"),
    path("sandboxes/<str:sandbox>/network/", network.show, name="network"),
    path("sandboxes/<str:sandbox>/network/change", network.change, name="change_network"),
    path("workspace/rules/", network.workspace_default, name="workspace_rules"),
]
