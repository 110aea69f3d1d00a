"""Clones a sandbox's repository into /workspace. Each start tries until a clone has succeeded."""

from pathlib import Path

from asgiref.sync import async_to_sync

from common.errors import ApiError
from common.notifications import notify_pages
from sandboxes.commands.actions import run_own_command
from sandboxes.commands.invocations import Invocation
from sandboxes.commands.models import Command
from sandboxes.commands.outcomes import refresh_command
from sandboxes.commands.output import failure_message
from sandboxes.git.access import origin_url, proxy_url, repository_access, submodule_path
from sandboxes.git.identity import identity_of_creator
from sandboxes.git.names import clean_branch, clean_repository
from sandboxes.git.remote import Branches
from sandboxes.git.submodules import find_submodules
from sandboxes.lifecycle.convergence import converge
from sandboxes.lifecycle.failure_log import log_failure
from sandboxes.lifecycle.transitions import request_end
from sandboxes.locks import locked
from sandboxes.models import Checkout, Sandbox, State
from workspaces.audit.log import audit
from workspaces.auth.actors import Actor
from workspaces.auth.roles import Ability

TIMEOUT_SECONDS = 1800

_SCRIPT = Path(__file__).with_name("clone.sh").read_text()


def plan_clone(sandbox: Sandbox, *, repo: str | None, branch: str | None, push: bool) -> None:
    """Without `branch`, the sandbox gets its own branch, so nothing is pushed to the default branch by accident."""
    if not repo:
        if branch:
            raise ApiError("invalid", "A branch needs a repository. Give its address too.", field="repo")
        return

    sandbox.checkout = Checkout(
        repo_url=clean_repository(repo),
        branch=clean_branch(branch) if branch else f"sandglass/{sandbox.name}",
        may_push=push,
    )


def resolve_base_branch(checkout: Checkout) -> Branches:
    """Asks the git host for its branches and submodules, so that a wrong URL fails before anything is charged."""
    branches = async_to_sync(repository_access(checkout.sandbox).remote.branches)()
    if branches.default in branches.names:
        checkout.base_branch = (branches.default or "")[:200]
        checkout.submodules = find_submodules(checkout)
    return branches


def protect_default_branch(actor: Actor, checkout: Checkout) -> None:
    """Pushes use the workspace's credential, so the git host cannot tell a developer's from an admin's.

    In an empty repository, the first branch that is pushed may become the default.
    """
    is_own = (
        checkout.branch != checkout.base_branch
        if checkout.base_branch
        else checkout.branch.startswith("sandglass/")
    )
    if not (is_own or actor.can(Ability.REACH_OTHERS)):
        checkout.may_push = False


def advance_clone(sandbox: Sandbox, *, wait_seconds: float) -> Sandbox:
    """Starts or checks the clone. Returns the sandbox: cloned, still cloning, or stopped with the reason."""
    if not sandbox.is_cloning or sandbox.state != State.RUNNING:
        return sandbox

    invocation = Invocation(
        [
            "bash",
            "-c",
            _SCRIPT,
            "clone",
            "replace" if _has_only_images_files(sandbox) else "keep",
            origin_url(sandbox),
            sandbox.checkout.base_branch,
            *identity_of_creator(sandbox),
            *(
                part
                for each in sandbox.checkout.submodules
                for part in (each["written"], proxy_url(submodule_path(each["url"])))
            ),
        ],
        cwd="/workspace",
        user="root",
        uses_tools=True,
        timeout=TIMEOUT_SECONDS,
        shown_as=f"git clone {sandbox.checkout.repo_url}",
    )
    command = refresh_command(run_own_command(sandbox, "clone", invocation), wait_seconds=wait_seconds)
    if not command.is_finished or command.state == Command.State.INTERRUPTED:
        return Sandbox.objects.get(id=sandbox.id)

    why = "" if command.exit_code == 0 else failure_message(command)
    with locked(sandbox.id) as sandbox:
        if command.exit_code == 0:
            sandbox.checkout.needs_clone = False
            sandbox.checkout.save(update_fields=["needs_clone"])
            notify_pages(sandbox.workspace_id)
        elif sandbox.state == State.RUNNING and sandbox.run and sandbox.run.boot_id == command.run.boot_id:
            sandbox.error_code = "git_error"
            reason = f"It was stopped because the clone failed, and a start tries again. {why}"
            request_end(sandbox, State.STOPPED, reason)
            log_failure(sandbox, "git_error", f"The clone failed. {why}")
            audit(sandbox.workspace, "sandbox.stop", sandbox, reason="The clone failed.")
    return converge(sandbox)


def _has_only_images_files(sandbox: Sandbox) -> bool:
    """Whether /workspace can hold nothing but what the image put there, which the repository's files then replace."""
    disk = sandbox.disk
    return bool(
        disk.image_id and not disk.snapshot_id and not sandbox.mounts.exists() and sandbox.runs.count() == 1
    )
