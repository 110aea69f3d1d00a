"""`sandglass workspaces`: the workspaces that the user belongs to."""

import contextlib
from typing import Annotated

import typer

from sandglass.blocking.client import Client
from sandglass.cli.display import confirm, duration, print_fields, print_json, print_result, print_table
from sandglass.cli.options import Json, Yes, duration_option
from sandglass.errors import Invalid, NotFound
from sandglass.login import find_login, save_login, saved_login

app = typer.Typer(name="workspaces", help="List, choose, create and change workspaces.", no_args_is_help=True)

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


@app.command()
def rename(name: Annotated[str, typer.Argument(help="The new name.")], json: Json = False) -> None:
    """Rename the workspace that is in use. Its former name goes on working."""
    client = Client()
    workspace = client.change_workspace(name=name)
    if (saved := saved_login()) and saved.workspace and saved == client.login:
        save_login(saved._replace(workspace=workspace.name))
    print_result(workspace, f"The workspace is now named {workspace.name}.", json=json)


@app.command()
def rules(
    longest_lifetime: Annotated[
        str | None, duration_option("How long a sandbox can be made or extended to last, from 8h to 30d.")
    ] = None,
    presets_only: Annotated[
        bool | None, typer.Option(help="Whether developers can create sandboxes only from presets.")
    ] = None,
    agents_share_previews: Annotated[
        bool | None, typer.Option(help="Whether an owner's or admin's agent token can share a preview.")
    ] = None,
    json: Json = False,
) -> None:
    """Show or change the workspace's rules for sandboxes."""
    client, is_change = (
        Client(),
        (longest_lifetime, presets_only, agents_share_previews) != (None, None, None),
    )
    found = (
        client.set_rules(
            longest_lifetime=longest_lifetime,
            presets_only=presets_only,
            agents_share_previews=agents_share_previews,
        )
        if is_change
        else client.rules()
    )
    if json:
        print_json(found.raw)
        return

    print_fields(
        {
            "Longest lifetime": duration(found.longest_lifetime_seconds),
            "Developers use only presets": "yes" if found.presets_only else "no",
            "Agents share previews": "yes" if found.raw.get("agents_share_previews") else "no",
            "Sandboxes at once": found.max_running_sandboxes,
            "Commands at once": found.max_concurrent_commands,
            "Frozen memory": f"{found.max_frozen_gib} GiB",
        }
    )


@app.command("sign-in")
def sign_in(
    rule: Annotated[
        str, typer.Argument(metavar="any|two-factor|single-sign-on", help="How people must sign in.")
    ],
    json: Json = False,
) -> None:
    """Require two-factor sign-in or single sign-on of everyone in the workspace."""
    workspace = Client().change_workspace(sign_in_rule=rule)
    print_result(workspace, f"The sign-in rule of {workspace.name} is {workspace.sign_in_rule}.", json=json)


@app.command()
def close(name: Name, yes: Yes = False, json: Json = False) -> None:
    """Close a workspace that has no sandboxes, drives or snapshots. Its ledger and audit log are kept."""
    confirm(f"Close {name}? That cannot be undone.", yes=yes)
    print_result(Client(workspace=name).close_workspace(name), f"{name} is closed.", json=json)
