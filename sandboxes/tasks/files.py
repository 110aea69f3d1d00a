"""Copies a task's output and patch to the portal's storage, where they outlive its sandbox for a while."""

from datetime import timedelta

from django.conf import settings
from django.core.files.base import ContentFile
from django.db import transaction
from django.db.models.fields.files import FieldFile
from django.utils import timezone

from sandboxes.commands.models import Command
from sandboxes.commands.output import beginning_of
from sandboxes.files.downloads import open_own_download, read_up_to
from sandboxes.tasks.models import Task

PATCH_PATH = "/tmp/sandglass-task.patch"
MAX_BYTES = 128 * 2**20


def keep_log(task: Task) -> None:
    if task.log or not task.command_id or task.sandbox.host.is_revoked:
        return
    if command := Command.objects.filter(id=task.command_id).first():
        _store(task, task.log, "log", beginning_of(command, MAX_BYTES, "both"))


def keep_patch(task: Task) -> None:
    """A patch over the limit is not kept at all, since part of a patch is useless."""
    if (
        not task.patch
        and (patch := read_up_to(open_own_download(task.sandbox, PATCH_PATH), MAX_BYTES)) is not None
    ):
        _store(task, task.patch, "patch", patch)


def forget_old_files() -> None:
    """Deletes old logs and patches. A patch that was never pushed is the only copy of the work, so it is kept."""
    old = Task.objects.filter(ended_at__lt=timezone.now() - timedelta(days=settings.TASK_FILES_DAYS))
    for task in old.exclude(log=""):
        task.log.delete()
    for task in old.filter(is_pushed=True).exclude(patch=""):
        task.patch.delete()


def _store(task: Task, stored: FieldFile, kind: str, content: bytes) -> None:
    # Two workers may both have copied the file. Under the lock, only the first stores its copy.
    with transaction.atomic():
        name = getattr(Task.objects.select_for_update(no_key=True).get(id=task.id), kind).name
        if not name:
            stored.storage.delete(name := f"tasks/{task.id}.{kind}")
            name = stored.storage.save(name, ContentFile(content))
            Task.objects.filter(id=task.id).update(**{kind: name})
    setattr(task, kind, name)
