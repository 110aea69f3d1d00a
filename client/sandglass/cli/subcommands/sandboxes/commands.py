"""`sandglass sandboxes`: running commands, and reading their output."""

from typing import Annotated

import typer

from sandglass.aio.sandbox import ExecOptions
from sandglass.blocking.sandbox import Sandbox
from sandglass.cli.display import from_now, print_json, print_table, remark
from sandglass.cli.foreground import as_command, copy_output, run_in_foreground
from sandglass.cli.options import Env, Json, SandboxId, User, duration_option, variables
from sandglass.errors import Invalid

app = typer.Typer()


@app.command("exec")
def execute(
    id: SandboxId,
    words: Annotated[
        list[str],
        typer.Argument(
            metavar="-- COMMAND...", help="One argument is a shell line, and several an exact argv."
        ),
    ],
    timeout: Annotated[str | None, duration_option("30s", "Kill it after this long, and exit 124.")] = None,
    cwd: Annotated[str | None, typer.Option(metavar="DIR", help="The default is /workspace.")] = None,
    env: Env = None,
    user: User = None,
    detach: Annotated[
        bool, typer.Option("--detach", "-d", help="Print its id, and leave it running.")
    ] = False,
    json: Annotated[bool, typer.Option("--json", help="With --detach, print the API's answer.")] = False,
) -> None:
    """Run a command, and exit with its status. 125 means that Sandglass itself failed."""
    options = ExecOptions(timeout=timeout, cwd=cwd, env=variables(env), user=user)
    if not detach:
        if json:
            raise Invalid("`exec` passes on the command's own output, so --json needs --detach.")
        raise typer.Exit(run_in_foreground(id, words, options))

    started = Sandbox.named(id).exec(as_command(words), background=True, **options)
    if json:
        print_json(started.raw)
    else:
        print(started.id)


@app.command()
def logs(
    id: SandboxId,
    command_id: Annotated[str, typer.Argument(help="The newest if left out.", show_default=False)] = "last",
    follow: Annotated[bool, typer.Option("--follow", "-f", help="Go on until the command ends.")] = False,
) -> None:
    """Print a command's output."""
    copy_output(Sandbox.named(id).command(command_id).output(follow=follow))


@app.command()
def kill(
    id: SandboxId,
    command_id: str,
    signal: Annotated[str, typer.Option("--signal", "-s", help="A name or a number.")] = "KILL",
    json: Json = False,
) -> None:
    """End a command and all that it started, or send it a signal."""
    command = Sandbox.named(id).command(command_id)
    command.kill(signal)
    if json:
        print_json(command.raw)
    elif command.state == "running":
        print(f"Sent {signal} to the command.")
    else:
        print(f"The command has ended ({command.state}).")


@app.command()
def commands(id: SandboxId, json: Json = False) -> None:
    """List a sandbox's commands, newest first."""
    found = Sandbox.named(id).commands()
    if json:
        print_json({"commands": [command.raw for command in found], "next_cursor": None})
    elif found:
        rows = [
            (c.id, c.state, c.exit_code, c.creator, from_now(c.created_at), c.command[:80]) for c in found
        ]
        print_table(["id", "state", ">exit", "creator", "started", "command"], rows)
    else:
        remark("It has run no command.")
