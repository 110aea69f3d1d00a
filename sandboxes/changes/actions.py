"""Commits and pushes a sandbox's changes. Each is an ordinary command, so hooks run and the output is kept."""

import shlex

from common.errors import ApiError
from hypervisor.agent.layout import TOOLS
from sandboxes.changes.reading import status_of
from sandboxes.commands.actions import run_command
from sandboxes.commands.invocations import Invocation
from sandboxes.commands.models import Command
from sandboxes.git.identity import identity_of
from sandboxes.lifecycle.actions import ready_for_use
from sandboxes.models import Sandbox
from workspaces.auth.actors import Actor

DEFAULT_REPOSITORY = "/workspace"
MAX_MESSAGE_CHARACTERS = 20_000
TIMEOUT_SECONDS = 1800


def commit_changes(
    *, actor: Actor, sandbox: Sandbox, repository: str, message: str, tree: str = "", key: str = ""
) -> Command:
    """Starts a commit of every change, under the actor's name. With `tree`, the files must still be as shown."""
    if not 0 < len(message := message.replace("\r\n", "\n").strip()) <= MAX_MESSAGE_CHARACTERS:
        raise ApiError(
            "invalid", f"A message has 1 to {MAX_MESSAGE_CHARACTERS:,} characters.", field="message"
        )
    name, email = identity_of(actor.user)
    commit = ["git", "-c", f"user.name={name}", "-c", f"user.email={email}", "commit", "--message", message]
    return _run_git(actor, sandbox, repository, f"git add --all && {shlex.join(commit)}", key, tree)


def push_commits(*, actor: Actor, sandbox: Sandbox, repository: str, key: str = "") -> Command:
    """Starts a push of the branch that is checked out. The git proxy decides whether that is allowed."""
    return _run_git(actor, sandbox, repository, "git push --set-upstream origin HEAD", key)


def _run_git(actor: Actor, sandbox: Sandbox, repository: str, line: str, key: str, tree: str = "") -> Command:
    if not repository.isprintable():
        raise ApiError("invalid", "That repository's path is not plain text. Use git in a terminal.")
    status = status_of(actor, sandbox := ready_for_use(actor, sandbox), repository)
    if tree and tree != status.tree:
        raise ApiError(
            "conflict", "The files have changed since this page showed them. Press Refresh, and look again."
        )

    # As root, git would leave files in .git that the repository's owner cannot change.
    invocation = Invocation(
        f"command -v git > /dev/null || PATH=$PATH:{TOOLS}; {line}",
        cwd=repository,
        user=status.owner,
        timeout=TIMEOUT_SECONDS,
        shown_as=line,
    )
    return run_command(actor=actor, sandbox=sandbox, invocation=invocation, idempotency_key=key)
