"""The routes of the pages about sandboxes, below a workspace's."""

from django.urls import path

from sandboxes.pages import commands, files, listing, metrics, network, new, storage, work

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
    path("sandboxes/<str:sandbox>/access/", work.access, name="access"),
    path("sandboxes/<str:sandbox>/activity/", work.activity, name="activity"),
    path("sandboxes/<str:sandbox>/ask", work.ask, name="ask_to_start"),
    path("sandboxes/<str:sandbox>/changes/", work.show_changes, name="changes"),
    path("sandboxes/<str:sandbox>/changes/patch", work.patch, name="patch"),
    path("sandboxes/<str:sandbox>/files/", files.show, name="files"),
    path("sandboxes/<str:sandbox>/files/change", files.change, name="change_file"),
    path("sandboxes/<str:sandbox>/files/upload", files.upload, name="upload_file"),
    path("sandboxes/<str:sandbox>/terminal/", work.terminal, name="terminal"),
    path("sandboxes/<str:sandbox>/terminal/close", work.close_terminal, name="close_terminal"),
    path("sandboxes/<str:sandbox>/download", files.download, name="download"),
    path("sandboxes/<str:sandbox>/metrics/", metrics.show, name="metrics"),
    path("sandboxes/<str:sandbox>/network/", network.show, name="network"),
    path("sandboxes/<str:sandbox>/network/change", network.change, name="change_network"),
    path("sandboxes/<str:sandbox>/storage/", storage.of_sandbox, name="storage"),
    path("drives/", storage.drives, name="drives"),
    path("drives/<str:drive>/", storage.drive, name="drive"),
    path("snapshots/", storage.snapshots, name="snapshots"),
    path("workspace/rules/", network.workspace_default, name="workspace_rules"),
]
