"""`sandglass sandboxes`: running commands, and reading their output."""

from typing import Annotated

import typer

from sandglass.aio.sandbox import ExecOptions
from sandglass.blocking.sandbox import Sandbox
from sandglass.cli.display import from_now, print_json, print_notice, print_table
from sandglass.cli.foreground import as_command, copy_output, run_in_foreground, standard_input
from sandglass.cli.options import Env, Json, SandboxId, User, duration_option, variables
from sandglass.cli.terminal import has_terminal, run_on_terminal
from sandglass.errors import Invalid

app = typer.Typer()


@app.command("exec")
def execute(
    id: SandboxId,
    words: Annotated[
        list[str],
        typer.Argument(
            metavar="-- COMMAND...",
            help="The command. One argument is run by a shell. Several are a program and its arguments.",
        ),
    ],
    timeout: Annotated[
        str | None, duration_option("Kill the command after this long, like 30s, and exit with 124.")
    ] = None,
    cwd: Annotated[
        str | None,
        typer.Option(
            metavar="DIR", help="The folder to run in. The default is /workspace, or the image's WORKDIR."
        ),
    ] = None,
    env: Env = None,
    user: User = None,
    tty: Annotated[
        bool,
        typer.Option("--tty", "-t", help="Run the command on a terminal, which merges stderr into stdout."),
    ] = False,
    detach: Annotated[
        bool, typer.Option("--detach", "-d", help="Print the command's id, and leave it running.")
    ] = False,
    keep_stdin: Annotated[
        bool, typer.Option("--keep-stdin", help="With --detach, keep the input open for `sandboxes input`.")
    ] = False,
    json: Annotated[bool, typer.Option("--json", help="With --detach, print the command as JSON.")] = False,
) -> None:
    """Run a command in a sandbox.

    Input, output, Ctrl-C and the exit code pass through. Exit code 125 means that Sandglass itself failed.
    """
    options = ExecOptions(timeout=timeout, cwd=cwd, env=variables(env), user=user, terminal=tty)
    if not detach:
        if json:
            raise Invalid("`exec` passes on the command's own output, so --json needs --detach.")
        if keep_stdin:
            raise Invalid("`exec` passes on its own input, so --keep-stdin needs --detach.")
        run = run_on_terminal if tty and has_terminal() else run_in_foreground
        raise typer.Exit(run(id, words, options))

    started = Sandbox.named(id).exec(as_command(words), background=True, keep_stdin=keep_stdin, **options)
    if json:
        print_json(started.raw)
    else:
        print(started.id)


@app.command("input")
def send_input(
    id: SandboxId,
    command_id: Annotated[str, typer.Argument(help="The command's id, or `last` for the newest command.")],
    end: Annotated[bool, typer.Option("--end", help="Then close the command's input.")] = False,
) -> None:
    """Send standard input to a command that was started with --detach --keep-stdin."""
    Sandbox.named(id).command(command_id).send_input(standard_input(), end=end)


@app.command()
def logs(
    id: SandboxId,
    command_id: Annotated[
        str, typer.Argument(help="The command's id. The default is the newest command.", show_default=False)
    ] = "last",
    follow: Annotated[
        bool, typer.Option("--follow", "-f", help="Keep printing until the command ends.")
    ] = False,
) -> None:
    """Print a command's output."""
    copy_output(Sandbox.named(id).command(command_id).output(follow=follow))


@app.command()
def kill(
    id: SandboxId,
    command_id: Annotated[str, typer.Argument(help="The command's id, or `last` for the newest command.")],
    signal: Annotated[str, typer.Option("--signal", "-s", help="The signal's name or number.")] = "KILL",
    json: Json = False,
) -> None:
    """Kill a command, or send it a signal.

    KILL also ends every process that the command started. Other signals go to its process group.
    """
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
        print_notice("The sandbox has not run any command.")
