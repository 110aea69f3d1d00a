"""The only way to a workspace's tasks, and to what they leave behind."""

from collections.abc import Iterator

from django.db.models import QuerySet
from django.db.models.fields.files import FieldFile
from django.http import StreamingHttpResponse

from common.names import as_id, is_name
from common.refusals import Refusal, quoted
from sandboxes.commands.output import download_output
from sandboxes.models import Command, Task
from workspaces.actors import Actor
from workspaces.connections.downloads import attachment
from workspaces.roles import Ability

_PIECE_BYTES = 256 * 1024


def visible_tasks(actor: Actor) -> QuerySet[Task]:
    actor.require(Ability.SEE_TASKS)
    tasks = Task.objects.filter(sandbox__workspace=actor.workspace)
    if actor.agent_token:
        tasks = tasks.filter(sandbox__token=actor.agent_token)
    return tasks.select_related("sandbox__run__hold", "sandbox__size")


def find_task(actor: Actor, reference: str) -> Task:
    """By id, or the newest of that name."""
    tasks, name = visible_tasks(actor).order_by("-created_at"), reference.strip().lower()
    if task_id := as_id(reference):
        task = tasks.filter(id=task_id).first()
    else:
        task = tasks.filter(sandbox__name=name).first() if is_name(name) else None

    if task is None:
        message = (
            f"{actor.workspace} has no task {quoted(reference)}. `sandglass tasks list` shows those it has."
        )
        raise Refusal("not_found", message)
    return task


def download_log(task: Task) -> StreamingHttpResponse:
    """As far as it has got."""
    if not task.log and (command := Command.objects.filter(id=task.command_id or task.id).first()):
        return download_output(command, name=f"{task}.log")
    if not task.log and task.command_id:
        raise Refusal("not_found", f"The output of {task} is no longer kept.")
    return attachment(_pieces(task.log) if task.log else iter(()), name=f"{task}.log")


def download_patch(task: Task) -> StreamingHttpResponse:
    if not task.patch:
        why = "It changed nothing, or its patch is no longer kept." if task.ended_at else "It has not ended."
        raise Refusal("not_found", f"{task} has no patch. {why}")
    return attachment(_pieces(task.patch), name=f"{task}.patch")


def _pieces(stored: FieldFile) -> Iterator[bytes]:
    try:
        with stored.open("rb") as file:
            yield from file.chunks(_PIECE_BYTES)
    except FileNotFoundError:
        raise Refusal(
            "not_found", "That file is missing from the portal's storage. Ask the operator."
        ) from None
