"""Runs a dev container's lifecycle commands, which its image's build has turned into three scripts."""

from sandboxes.commands.actions import run_own_command
from sandboxes.commands.invocations import Invocation
from sandboxes.commands.models import Command
from sandboxes.commands.outcomes import refresh_command
from sandboxes.models import MemoryFrom, Sandbox, Setup

# An entrypoint usually starts a service and ends. One that keeps running is not waited for beyond this.
ENTRYPOINT_SECONDS = 30


def advance_devcontainer(sandbox: Sandbox, *, wait_seconds: float) -> bool:
    """Returns whether the rest of the setup can go on. After a failure, the next start tries again."""
    if not (settings := sandbox.disk.image and sandbox.disk.image.devcontainer):
        return True

    def begin(purpose: str, *, keeps_awake: bool = False, user: str = "") -> Command | None:
        if not (script := settings["scripts"].get(purpose)) or (
            purpose != "create" and has_saved_processes(sandbox)
        ):
            return None
        invocation = Invocation(
            script["text"], user=user, shown_as=script["shown_as"], keeps_awake=keeps_awake
        )
        return run_own_command(sandbox, f"devcontainer {purpose}", invocation)

    if command := begin("entrypoints", user="root"):
        command = refresh_command(command, wait_seconds=wait_seconds)
        if not command.is_finished and command.seconds < ENTRYPOINT_SECONDS:
            return False

    if sandbox.setup.needs_create:
        if command := begin("create", keeps_awake=True):
            command = refresh_command(command, wait_seconds=wait_seconds)
            if not command.is_finished or command.state == Command.State.INTERRUPTED:
                return False
            if command.exit_code != 0:
                return True
        Setup.objects.filter(pk=sandbox.id).update(needs_create=False)
        sandbox.setup.needs_create = False
    begin("start")
    return True


def has_saved_processes(sandbox: Sandbox) -> bool:
    """Whether the run began with a snapshot's memory, in which the services of its image are up already."""
    return bool(
        sandbox.run and sandbox.run.memory_from == MemoryFrom.SNAPSHOT and not sandbox.run.memory_note
    )
