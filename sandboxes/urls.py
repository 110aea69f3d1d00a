"""The routes of the pages about sandboxes, below a workspace's."""

from django.urls import path

from sandboxes.activity import views
from sandboxes.changes import views as changes
from sandboxes.commands import views as commands
from sandboxes.create import views as new
from sandboxes.drives import views as storage
from sandboxes.files import views as files
from sandboxes.git import views as repositories
from sandboxes.lifecycle import views as listing
from sandboxes.metrics import views as metrics
from sandboxes.network import views as network
from sandboxes.sharing import views as sharing
from sandboxes.tasks import views as tasks
from sandboxes.terminals import views as terminal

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
    path("sandboxes/<str:sandbox>/access/", sharing.show, name="access"),
    path("sandboxes/<str:sandbox>/activity/", views.show, name="activity"),
    path("sandboxes/<str:sandbox>/ask", sharing.ask, name="ask_to_start"),
    path("sandboxes/<str:sandbox>/changes/", changes.show, name="changes"),
    path("sandboxes/<str:sandbox>/changes/patch", changes.patch, name="patch"),
    path("sandboxes/<str:sandbox>/files/", files.show, name="files"),
    path("sandboxes/<str:sandbox>/files/change", files.change, name="change_file"),
    path("sandboxes/<str:sandbox>/files/upload", files.upload, name="upload_file"),
    path("sandboxes/<str:sandbox>/terminal/", terminal.show, name="terminal"),
    path("sandboxes/<str:sandbox>/terminal/close", terminal.close, name="close_terminal"),
    path("sandboxes/<str:sandbox>/download", files.download, name="download"),
    path("sandboxes/<str:sandbox>/metrics/", metrics.show, name="metrics"),
    path("sandboxes/<str:sandbox>/network/", network.show, name="network"),
    path("sandboxes/<str:sandbox>/network/change", network.change, name="change_network"),
    path("sandboxes/<str:sandbox>/storage/", storage.of_sandbox, name="storage"),
    path("drives/", storage.drives, name="drives"),
    path("drives/<str:drive>/", storage.drive, name="drive"),
    path("snapshots/", storage.snapshots, name="snapshots"),
    path("tasks/", tasks.show_all, name="tasks"),
    path("new-task/", tasks.new, name="new_task"),
    path("tasks/<str:task>/", tasks.show, name="task"),
    path("tasks/<str:task>/log", tasks.log, name="task_log"),
    path("tasks/<str:task>/patch", tasks.patch, name="task_patch"),
    path("workspace/repositories/", repositories.show, name="repositories"),
    path("workspace/rules/", network.workspace_default, name="workspace_rules"),
]
