"""A task's output and patch, as downloads."""

from collections.abc import Iterator

from django.db.models.fields.files import FieldFile
from django.http import StreamingHttpResponse

from common.errors import ApiError
from sandboxes.commands.models import Command
from sandboxes.commands.output import download_output
from sandboxes.tasks.models import Task
from workspaces.web.downloads import attachment

_CHUNK_BYTES = 256 * 1024


def download_log(task: Task) -> StreamingHttpResponse:
    """Downloads the task's output so far."""
    if not task.log and (command := Command.objects.filter(id=task.command_id or task.id).first()):
        return download_output(command, name=f"{task}.log")
    if not task.log and task.command_id:
        raise ApiError("not_found", f"The output of {task} is no longer kept.")
    return attachment(_chunks(task.log) if task.log else iter(()), name=f"{task}.log")


def download_patch(task: Task) -> StreamingHttpResponse:
    if not task.patch:
        why = (
            "It committed nothing, or its patch is too large or too old to keep."
            if task.ended_at
            else "It has not ended."
        )
        raise ApiError("not_found", f"{task} has no patch. {why}")
    return attachment(_chunks(task.patch), name=f"{task}.patch")


def _chunks(stored: FieldFile) -> Iterator[bytes]:
    try:
        with stored.open("rb") as file:
            yield from file.chunks(_CHUNK_BYTES)
    except FileNotFoundError:
        raise ApiError(
            "not_found", "That file is missing from the portal's storage. Ask the operator."
        ) from None
