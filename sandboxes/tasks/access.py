"""Access checks for tasks. Pages and the API find a task only through these functions."""

from django.db.models import QuerySet

from common.names import as_id, is_name, not_found_error
from sandboxes.tasks.models import Task
from workspaces.auth.actors import Actor
from workspaces.auth.roles import Ability


def visible_tasks(actor: Actor) -> QuerySet[Task]:
    actor.require(Ability.SEE_TASKS)
    tasks = Task.objects.filter(sandbox__workspace=actor.workspace)
    if actor.agent_token:
        tasks = tasks.filter(sandbox__token=actor.agent_token)
    return tasks.select_related("sandbox__run__hold", "sandbox__size", "sandbox__checkout")


def find_task(actor: Actor, reference: str) -> Task:
    """Finds a task by id, or the newest task with that name."""
    tasks, name = visible_tasks(actor).order_by("-created_at"), reference.strip().lower()
    if task_id := as_id(reference):
        task = tasks.filter(id=task_id).first()
    else:
        task = tasks.filter(sandbox__name=name).first() if is_name(name) else None

    if task is None:
        raise not_found_error(actor.workspace, "task", reference)
    return task
