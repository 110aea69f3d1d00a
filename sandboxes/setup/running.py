"""Runs a sandbox's setup once in each run, after any clone. A step that fails is listed, and stops nothing."""

import contextlib
from pathlib import Path
from typing import Any

from common.encryption import decrypt, encrypt
from common.errors import ApiError
from common.notifications import notify_pages
from sandboxes.commands.actions import run_own_command
from sandboxes.commands.invocations import Invocation
from sandboxes.commands.masking import shown_line
from sandboxes.commands.models import Command
from sandboxes.commands.outcomes import refresh_command
from sandboxes.commands.variables import check_strings, variables_for
from sandboxes.git.access import DOTFILES_PATH, proxy_url
from sandboxes.git.identity import identity_of_creator
from sandboxes.models import Sandbox, Setup, State
from sandboxes.setup.devcontainers import advance_devcontainer, has_saved_processes
from workspaces.auth.actors import Actor
from workspaces.auth.roles import ROLES_WITH, Ability

DOTFILES_SECONDS = 600
# A start waits this long for the dotfiles, so that the first shell usually has them.
SETUP_WAIT_SECONDS = 5

_SCRIPT = Path(__file__).with_name("dotfiles.sh").read_text()


def plan_setup(actor: Actor, sandbox: Sandbox, *, on_start: str | None, shown_as: str = "") -> None:
    """An agent's sandbox gets no dotfiles, since they may hold what its person would not show it."""
    user = actor.user
    dotfiles_url = user.dotfiles_url if not actor.agent_token else ""
    needs_profile = bool(user.git_name or user.git_email or dotfiles_url)
    if needs_profile or on_start:
        sandbox.setup = Setup(needs_profile=needs_profile, dotfiles_url=dotfiles_url)
        set_on_start(sandbox, sandbox.setup, on_start or "", shown_as=shown_as)


def set_on_start(sandbox: Sandbox, setup: Setup, line: str, *, shown_as: str) -> None:
    """`shown_as` is the line as earlier variables masked it, since replacing a secret must not reveal the old one."""
    # A script that was saved on Windows has line ends that bash would take for a part of each command.
    line, variables = line.replace("\r\n", "\n").strip(), variables_for(sandbox, {})
    check_strings([line], variables)
    setup.encrypted_on_start = encrypt(line) if line else ""
    setup.on_start_line = shown_line(shown_as.replace("\r\n", "\n").strip() or line, variables)


def on_start_of(sandbox: Sandbox) -> str:
    is_set = sandbox.has_setup and sandbox.setup.encrypted_on_start
    return str(decrypt(sandbox.setup.encrypted_on_start)) if is_set else ""


def advance_setup(sandbox: Sandbox, *, wait_seconds: float) -> None:
    if sandbox.state != State.RUNNING or not sandbox.has_setup or sandbox.is_cloning:
        return
    setup, stored = sandbox.setup, Setup.objects.filter(pk=sandbox.id)
    if setup.done_in_run == sandbox.run_id:
        return

    if setup.needs_profile and not _has_its_creator(sandbox):
        stored.update(needs_profile=False, dotfiles_url="")
    elif setup.needs_profile:
        command = refresh_command(
            run_own_command(sandbox, "profile", _profile(sandbox)), wait_seconds=wait_seconds
        )
        if not command.is_finished or command.state == Command.State.INTERRUPTED:
            return
        # After a failure, the next start tries again.
        if command.exit_code == 0:
            stored.filter(dotfiles_url=setup.dotfiles_url).update(needs_profile=False)
    if not advance_devcontainer(sandbox, wait_seconds=wait_seconds):
        return
    if (line := on_start_of(sandbox)) and not _came_running(sandbox, setup.on_start_line):
        run_own_command(
            sandbox,
            "on-start",
            Invocation(line, shown_as=setup.on_start_line, keeps_awake=False),
        )
    stored.update(done_in_run=sandbox.run_id)
    setup.done_in_run = sandbox.run_id
    notify_pages(sandbox.workspace_id)


def on_sandbox_started(sandbox: Sandbox, **_: Any) -> None:
    """The start has succeeded whatever happens here, and the sweep goes on with the setup."""
    with contextlib.suppress(ApiError):
        advance_setup(sandbox, wait_seconds=SETUP_WAIT_SECONDS)


def _came_running(sandbox: Sandbox, line: str) -> bool:
    snapshot = sandbox.disk.snapshot if has_saved_processes(sandbox) else None
    return bool(snapshot and any(command["line"] == line for command in snapshot.commands.values()))


def _has_its_creator(sandbox: Sandbox) -> bool:
    """Someone who has left could otherwise still run code here, by changing their dotfiles repository."""
    creators = sandbox.workspace.memberships.filter(role__in=ROLES_WITH[Ability.MANAGE_SANDBOXES])
    return creators.filter(user__email=sandbox.creator_email).exists()


def _profile(sandbox: Sandbox) -> Invocation:
    (name, email), url = identity_of_creator(sandbox), sandbox.setup.dotfiles_url
    return Invocation(
        ["bash", "-c", _SCRIPT, "dotfiles", name, email, url, proxy_url(DOTFILES_PATH)],
        timeout=DOTFILES_SECONDS,
        uses_tools=True,
        shown_as=f"git clone {url} ~/.dotfiles" if url else f"git config user.email {email}",
    )
