"""The routes of the sandbox pages, below a workspace's URL."""

from django.urls import path

from sandboxes.activity import views as activity
from sandboxes.changes import views as changes
from sandboxes.commands import views as commands
from sandboxes.create import preset_views as presets
from sandboxes.create import views as create
from sandboxes.developers import views as developers
from sandboxes.drives import views as drives
from sandboxes.editor import views as editor
from sandboxes.expiry import views as expiry
from sandboxes.files import views as files
from sandboxes.forks import views as forks
from sandboxes.git import views as git
from sandboxes.image_jobs import views as images
from sandboxes.lifecycle import views as lifecycle
from sandboxes.metrics import views as metrics
from sandboxes.network import views as network
from sandboxes.overview import views as overview
from sandboxes.persistence import views as persistence
from sandboxes.previews import views as previews
from sandboxes.registries import views as registries
from sandboxes.rules import views as rules
from sandboxes.secrets import views as secrets
from sandboxes.sharing import views as sharing
from sandboxes.snapshots import views as snapshots
from sandboxes.tasks import views as tasks
from sandboxes.terminals import views as terminals
from sandboxes.updates import views as updates

urlpatterns = [
    path("overview/", overview.show, name="overview"),
    path("sandboxes/", lifecycle.show, name="sandboxes"),
    path("sandboxes/act", lifecycle.act, name="act_on_sandboxes"),
    path("new-sandbox/", create.show, name="new_sandbox"),
    path("new-sandbox/summary", create.summary, name="new_sandbox_summary"),
    path("presets/<str:preset>/", presets.use, name="use_preset"),
    path("presets/<str:preset>/create", presets.create_at_once, name="create_from_preset"),
    path("presets/<str:preset>/edit/", presets.edit, name="edit_preset"),
    path("presets/<str:preset>/delete", presets.delete, name="delete_preset"),
    path("sandboxes/<str:sandbox>/", commands.show, name="sandbox"),
    path("sandboxes/<str:sandbox>/commands/", commands.show, name="commands"),
    path("sandboxes/<str:sandbox>/commands/run", commands.run, name="run_command"),
    path("sandboxes/<str:sandbox>/commands/<str:command>/", commands.show, name="command"),
    path("sandboxes/<str:sandbox>/commands/<str:command>/kill", commands.kill, name="kill_command"),
    path("sandboxes/<str:sandbox>/commands/<str:command>/output", commands.download, name="command_output"),
    path("sandboxes/<str:sandbox>/access/", sharing.show, name="access"),
    path("sandboxes/<str:sandbox>/activity/", activity.show, name="activity"),
    path("sandboxes/<str:sandbox>/ask", sharing.ask, name="ask_to_start"),
    path("sandboxes/<str:sandbox>/changes/", changes.show, name="changes"),
    path("sandboxes/<str:sandbox>/changes/patch", changes.patch, name="patch"),
    path("sandboxes/<str:sandbox>/changes/commit", changes.commit, name="commit"),
    path("sandboxes/<str:sandbox>/changes/push", changes.push, name="push"),
    path("sandboxes/<str:sandbox>/editor/", editor.show, name="editor"),
    path("sandboxes/<str:sandbox>/editor/folder", editor.folder, name="editor_folder"),
    path("sandboxes/<str:sandbox>/editor/file", editor.file, name="editor_file"),
    path("sandboxes/<str:sandbox>/editor/save", editor.save, name="editor_save"),
    path("sandboxes/<str:sandbox>/editor/new", editor.create, name="editor_new"),
    path("sandboxes/<str:sandbox>/files/", files.show, name="files"),
    path("sandboxes/<str:sandbox>/files/save", files.save, name="save_file"),
    path("sandboxes/<str:sandbox>/files/rename", files.rename, name="rename_file"),
    path("sandboxes/<str:sandbox>/files/delete", files.delete, name="delete_file"),
    path("sandboxes/<str:sandbox>/files/folder", files.make_folder, name="make_folder"),
    path("sandboxes/<str:sandbox>/files/check", files.check_upload, name="check_upload"),
    path("sandboxes/<str:sandbox>/files/upload", files.upload, name="upload_file"),
    path("sandboxes/<str:sandbox>/terminal/", terminals.show, name="terminal"),
    path("sandboxes/<str:sandbox>/terminal/close", terminals.close, name="close_terminal"),
    path("sandboxes/<str:sandbox>/terminal/share", terminals.share, name="share_terminal"),
    path("shared-terminals/<str:share>/", terminals.show_shared, name="shared_terminal"),
    path("sandboxes/<str:sandbox>/download", files.download, name="download"),
    path("sandboxes/<str:sandbox>/forks/", forks.show, name="forks"),
    path("sandboxes/<str:sandbox>/metrics/", metrics.show, name="metrics"),
    path("sandboxes/<str:sandbox>/network/", network.show, name="network"),
    path("sandboxes/<str:sandbox>/network/change", network.change, name="change_network"),
    path("sandboxes/<str:sandbox>/network/allow", network.allow, name="allow_destination"),
    path("sandboxes/<str:sandbox>/ports/", previews.show, name="ports"),
    path("sandboxes/<str:sandbox>/ports/expose", previews.expose, name="expose_port"),
    path("sandboxes/<str:sandbox>/ports/share", previews.share, name="share_port"),
    path("sandboxes/<str:sandbox>/ports/<int:port>/unexpose", previews.unexpose, name="unexpose_port"),
    path(
        "sandboxes/<str:sandbox>/ports/<int:port>/links/<str:link>/revoke",
        previews.revoke,
        name="revoke_link",
    ),
    path("sandboxes/<str:sandbox>/storage/", persistence.show, name="storage"),
    path("sandboxes/<str:sandbox>/storage/persist", persistence.persist, name="make_persistent"),
    path("sandboxes/<str:sandbox>/storage/snapshot", snapshots.save, name="save_snapshot"),
    path("sandboxes/<str:sandbox>/settings/", updates.show, name="sandbox_settings"),
    path("sandboxes/<str:sandbox>/resize", updates.resize, name="resize_sandbox"),
    path("sandboxes/<str:sandbox>/extend", expiry.extend, name="extend_sandbox"),
    path("drives/", drives.show_all, name="drives"),
    path("drives/<str:drive>/", drives.show, name="drive"),
    path("drives/<str:drive>/grow", drives.grow, name="grow_drive"),
    path("snapshots/", snapshots.show_all, name="snapshots"),
    path("snapshots/<str:snapshot>/delete", snapshots.delete, name="delete_snapshot"),
    path("images/", images.show_all, name="images"),
    path("images/<str:image>/delete", images.delete, name="delete_image"),
    path("build-image/", images.build, name="build_image"),
    path("import-image/", images.import_archive, name="import_image"),
    path("import-image/upload", images.upload, name="upload_image"),
    path("image-jobs/", images.show_jobs, name="image_jobs"),
    path("image-jobs/<str:job>/", images.show_job, name="image_job"),
    path("image-jobs/<str:job>/log", images.log, name="image_job_log"),
    path("build-cache/empty", images.empty_cache, name="empty_build_cache"),
    path("registries/", registries.show, name="registries"),
    path("registries/<str:registry>/remove", registries.remove, name="remove_registry"),
    path("tasks/", tasks.show_all, name="tasks"),
    path("new-task/", tasks.new, name="new_task"),
    path("tasks/<str:task>/", tasks.show, name="task"),
    path("tasks/<str:task>/log", tasks.log, name="task_log"),
    path("tasks/<str:task>/patch", tasks.patch, name="task_patch"),
    path("workspace/repositories/", git.show, name="repositories"),
    path("workspace/repositories/<str:repository>/remove", git.remove, name="remove_repository"),
    path("workspace/secrets/", secrets.show_all, name="secrets"),
    path("workspace/secrets/<str:secret_name>/", secrets.edit, name="edit_secret"),
    path("workspace/secrets/<str:secret_name>/delete", secrets.delete, name="delete_secret"),
    path("workspace/rules/", rules.show, name="workspace_rules"),
    path("workspace/rules/change", rules.change, name="change_rules"),
    path("workspace/developers/", developers.show, name="developers"),
]
