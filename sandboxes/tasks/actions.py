"""Creates and cancels tasks."""

import secrets
from dataclasses import asdict, dataclass, field, fields

from django.db import transaction
from django.db.models import Q

from billing.money import display, to_nanos
from billing.prices.lists import current_prices
from common.amounts import parse_amount
from common.encryption import encrypt
from common.errors import ApiError
from common.names import printable
from common.notifications import notify_pages
from common.quantities import parse_seconds
from sandboxes.commands.masking import masked
from sandboxes.commands.variables import check_strings
from sandboxes.create import actions
from sandboxes.git.access import repository_access
from sandboxes.git.clones import resolve_base_branch
from sandboxes.git.names import clean_branch, is_azure_devops
from sandboxes.models import Sandbox
from sandboxes.options import CreateRequest
from sandboxes.tasks.models import Task
from sandboxes.tasks.runner import OVERHEAD_SECONDS, advance_task_soon
from workspaces.audit.log import audit
from workspaces.auth.actors import Actor
from workspaces.auth.roles import Ability

DEFAULT_SECONDS, MAX_SECONDS = 3600, 7 * 3600
LEAST_PAID_SECONDS = 20
MAX_TITLE_CHARACTERS = 200


@dataclass(frozen=True)
class TaskRequest:
    """The options for a new task, as the user typed them. None selects the default."""

    repo: str
    command: str
    base: str | None = None
    branch: str | None = None
    name: str | None = None
    title: str | None = None
    prompt: str = ""
    pull_request: bool = False
    time_limit: str | float | None = None
    spend_limit: str | None = None
    env: dict[str, str] = field(default_factory=dict)
    secrets: list[str] = field(default_factory=list)
    labels: dict[str, str] = field(default_factory=dict)
    size: str | None = None
    snapshot: str | None = None
    image: str | None = None
    docker: bool = False
    network: str | None = None
    allow: list[str] = field(default_factory=list)


def create_task(*, actor: Actor, options: TaskRequest) -> Task:
    """Returns once credit is reserved for the task's sandbox. The workers do the rest."""
    actor.require(Ability.SEE_TASKS)
    actor.require(Ability.MANAGE_SANDBOXES)
    task = _build_task(options)
    wanted = _sandbox_options(options)
    sandbox = actions.build_sandbox(actor, wanted)
    sandbox.sharing.is_restricted = True
    _check_branches(sandbox, options)

    with transaction.atomic():
        actions.insert_sandbox(actor, sandbox, wanted)
        _limit_run(sandbox, task)
        task.sandbox = sandbox
        task.save(force_insert=True)
        audit(
            actor,
            "task.create",
            task,
            repo=sandbox.checkout.repo_url,
            branch=sandbox.checkout.branch,
            line=task.line[:500],
        )
    advance_task_soon(task.id)
    return task


@transaction.atomic
def cancel_task(*, actor: Actor, task: Task) -> Task:
    """Cancels a task. The changes that it has made so far are still saved."""
    actor.require(Ability.MANAGE_SANDBOXES)
    # Cancelling does not interrupt saving, but does end the wait for a pull request afterwards.
    cancellable = Task.objects.filter(
        ~Q(state=Task.State.SAVING) | Q(is_pushed=True), ended_at=None, cancelled_by=""
    )
    if cancellable.filter(id=task.id).update(cancelled_by=actor.user.email):
        audit(actor, "task.cancel", task)
        notify_pages(actor.workspace.id)
    task.refresh_from_db()
    return task


def parse_time_limit(limit: str | float) -> int:
    return round(parse_seconds(limit, field="time limit", least=1, most=MAX_SECONDS))


def parse_spend_limit(amount: str) -> int:
    return to_nanos(parse_amount(amount, field="spend_limit"))


def _sandbox_options(options: TaskRequest) -> CreateRequest:
    """The task's sandbox gets each option that a sandbox has under the same name."""
    names = {option.name for option in fields(CreateRequest)}
    shared = {name: value for name, value in asdict(options).items() if name in names}
    shared["name"] = options.name or f"task-{secrets.token_hex(3)}"
    return CreateRequest(**shared)


def _build_task(options: TaskRequest) -> Task:
    if not options.repo.strip():
        raise ApiError("invalid", "A task needs a repository. Give its address.", field="repo")
    if not options.command.strip():
        raise ApiError("invalid", "The command is empty. Give a shell line.", field="command")
    # These values are stored as text, which cannot hold bytes that are not UTF-8.
    texts = (options.command, options.prompt, options.title or "")
    line, prompt, title = (text.encode(errors="replace").decode() for text in texts)
    check_strings([line], {**options.env, "SANDGLASS_PROMPT": prompt})

    summary = masked(title or prompt.strip() or line.strip(), options.env).strip().partition("\n")[0]
    title = printable(summary).strip()
    if options.title and len(title) > MAX_TITLE_CHARACTERS:
        raise ApiError("invalid", f"A title has at most {MAX_TITLE_CHARACTERS} characters.", field="title")

    limit = DEFAULT_SECONDS if options.time_limit is None else options.time_limit
    return Task(
        title=(title if options.title or len(title) <= 72 else f"{title[:71]}…") or "Task",
        line=masked(line, options.env),
        prompt=masked(prompt, options.env),
        encrypted_invocation=encrypt([line, prompt]),
        wants_pull_request=options.pull_request,
        time_limit_seconds=parse_time_limit(limit),
        spend_limit=parse_spend_limit(options.spend_limit) if options.spend_limit else None,
    )


def _check_branches(sandbox: Sandbox, options: TaskRequest) -> None:
    base = options.base and clean_branch(options.base, field="base")
    if blocking_reason := repository_access(sandbox).blocking_reason:
        raise ApiError("invalid", f"A task has to push its branch, and {blocking_reason}", field="repo")
    if options.pull_request and is_azure_devops(sandbox.checkout.repo_url):
        message = (
            "Sandglass opens no pull requests at Azure DevOps. Without one, the task still pushes its branch."
        )
        raise ApiError("invalid", message, field="pull_request")

    branches = resolve_base_branch(sandbox.checkout)
    sandbox.checkout.base_branch = base or sandbox.checkout.base_branch
    if sandbox.checkout.base_branch not in branches.names:
        missing = f"no branch {base}" if base else "no default branch"
        raise ApiError("invalid", f"{sandbox.checkout.repo_url} has {missing} to start from.", field="base")
    branch = sandbox.checkout.branch
    if branch in branches.names:
        message = f"{branch} exists, and a task pushes to a new branch. To start from it, make it the base."
        raise ApiError("conflict", message, field="branch")


def _limit_run(sandbox: Sandbox, task: Task) -> None:
    """Limits the run's length. The host enforces it, so the time and spend limits apply while the workers are down."""
    tariff = sandbox.run.hold.tariff if sandbox.run else current_prices()[sandbox.size.name].tariff
    seconds = task.time_limit_seconds + OVERHEAD_SECONDS
    if task.spend_limit is not None:
        seconds = tariff.seconds_for(task.spend_limit, at_most=seconds)
    if seconds < LEAST_PAID_SECONDS:
        least = display(tariff.cost(tariff.billable(LEAST_PAID_SECONDS)))
        raise ApiError(
            "invalid", f"At this size, the spend limit must be at least {least}.", field="spend_limit"
        )

    sandbox.run_limit_seconds = seconds
    sandbox.save(update_fields=["run_limit_seconds"])
