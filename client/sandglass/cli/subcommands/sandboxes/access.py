"""`sandglass sandboxes access` and `ask-to-start`: who may use a sandbox."""

from typing import Annotated

import typer

from sandglass.blocking.sandbox import Sandbox
from sandglass.cli.display import (
    print_result,
)
from sandglass.cli.options import (
    Json,
    Only,
    SandboxId,
)
from sandglass.errors import Invalid

app = typer.Typer()


@app.command()
def access(
    id: SandboxId,
    only: Only = None,
    everyone: Annotated[bool, typer.Option("--everyone", help="Let all members use the sandbox.")] = False,
    admins_only: Annotated[
        bool, typer.Option("--admins-only", help="Let only owners and admins use the sandbox.")
    ] = False,
    start_on_connect: Annotated[
        bool | None,
        typer.Option(help="Whether a command, terminal or upload starts the sandbox when it is stopped."),
    ] = None,
    json: Json = False,
) -> None:
    """Show or change who may use a sandbox."""
    if bool(only) + everyone + admins_only > 1:
        raise Invalid("Give only one of --only, --everyone and --admins-only.")

    sandbox = Sandbox.get(id)
    who = "everyone" if everyone else [] if admins_only else only or None
    if who is not None or start_on_connect is not None:
        sandbox.set_access(only=who, start_on_connect=start_on_connect)

    users = "all members" if sandbox.only is None else ", ".join(["owners and admins", *sandbox.only])
    starts = " It starts on connect." if sandbox.start_on_connect else ""
    print_result(sandbox, f"{sandbox.name} is open to {users}.{starts}", json=json)


@app.command("ask-to-start")
def ask_to_start(id: SandboxId, json: Json = False) -> None:
    """Ask the admins to start a stopped sandbox."""
    sandbox = Sandbox.named(id)
    sandbox.ask_to_start()
    print_result(sandbox, f"The admins now see that you want {sandbox.name} started.", json=json)
