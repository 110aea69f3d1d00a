"""`sandglass workspaces`: the workspaces that the user belongs to."""

import contextlib
from typing import Annotated

import typer

from sandglass.blocking.client import Client
from sandglass.cli.display import confirm, print_json, print_result, print_table
from sandglass.cli.options import Json, Yes
from sandglass.errors import Invalid, NotFound
from sandglass.login import find_login, save_login, saved_login

app = typer.Typer(name="workspaces", help="List, choose, create and leave workspaces.", no_args_is_help=True)

Name = Annotated[str, typer.Argument(help="The workspace's name.")]


@app.command("list")
def list_workspaces(json: Json = False) -> None:
    """List your workspaces."""
    found = Client()._without_workspace().workspaces()
    if json:
        print_json({"workspaces": [workspace.raw for workspace in found]})
    else:
        chosen = find_login().workspace
        # The user may have left the workspace that the token was created in.
        with contextlib.suppress(NotFound):
            chosen = chosen or Client().whoami().workspace
        rows = [(each.name, each.role, "yes" if each.name == chosen else "") for each in found]
        print_table(["name", "role", "in use"], rows)


@app.command()
def use(name: Name, json: Json = False) -> None:
    """Choose the workspace for later commands."""
    if (saved := saved_login()) is None:
        raise Invalid(
            "There is no saved login to change. Run `sandglass login URL`, or set SANDGLASS_WORKSPACE."
        )

    found = {workspace.name: workspace for workspace in Client()._without_workspace().workspaces()}
    if (workspace := found.get(name.strip().lower())) is None:
        raise NotFound(f"You are in no workspace named {name!r}. Yours are {', '.join(found)}.")

    save_login(saved._replace(workspace=workspace.name))
    print_result(workspace, f"Using {workspace.name}, as {workspace.role}.", json=json)


@app.command()
def create(name: Name, json: Json = False) -> None:
    """Create a workspace that you own. It starts without credit."""
    workspace = Client()._without_workspace().create_workspace(name)
    print_result(
        workspace,
        f"Created {workspace.name}. `sandglass workspaces use {workspace.name}` chooses it.",
        json=json,
    )


@app.command()
def leave(name: Name, yes: Yes = False, json: Json = False) -> None:
    """Leave a workspace."""
    confirm(f"Leave {name}? You need an invitation to come back.", yes=yes)
    print_result(Client(workspace=name).leave_workspace(), f"You have left {name}.", json=json)
