"""`sandglass terminals`: showing a terminal to a colleague."""

from typing import Annotated

import typer

from sandglass.blocking.client import Client
from sandglass.blocking.sandbox import Sandbox
from sandglass.cli.display import (
    from_now,
    print_json,
    print_result,
    print_table,
)
from sandglass.cli.options import Json, SandboxId
from sandglass.cli.terminal import join_terminal
from sandglass.errors import Invalid, NotFound

app = typer.Typer(
    name="terminals", help="Show a terminal to a colleague, or join theirs.", no_args_is_help=True
)

ShareId = Annotated[
    str | None, typer.Argument(metavar="[SHARE]", help="The share's id. Leave it out if there is only one.")
]


@app.command("list")
def list_terminals(id: SandboxId, json: Json = False) -> None:
    """List your open terminals in a sandbox."""
    found = Sandbox.named(id).terminals()
    if json:
        print_json({"terminals": [each.raw for each in found]})
    else:
        print_table(
            ["id", "from", "opened"], [(each.id, each.origin, from_now(each.opened_at)) for each in found]
        )


@app.command()
def share(
    id: SandboxId,
    person: Annotated[str, typer.Argument(metavar="EMAIL", help="The colleague's address.")],
    terminal: Annotated[
        str | None, typer.Option(metavar="ID", help="Which terminal. Leave it out if you have only one.")
    ] = None,
    may_type: Annotated[bool, typer.Option("--type", help="Let them type, and not only watch.")] = False,
    json: Json = False,
) -> None:
    """Show one of your terminals, with its recent output, to a colleague."""
    sandbox = Sandbox.named(id)
    terminal = terminal or _only([each.id for each in sandbox.terminals()], "open terminal", f"list {id}")
    shared = sandbox.share_terminal(terminal, person, may_type=may_type)
    print_result(
        shared, f"{shared.person} can join in the portal, or with `sandglass terminals join`.", json=json
    )


@app.command()
def shared(json: Json = False) -> None:
    """List the terminals that you share, and those that are shared with you."""
    found = Client().terminal_shares()
    if json:
        print_json({"shares": [each.raw for each in found]})
    else:
        rows = [
            (each.id, each.sandbox, each.owner, each.person, "type" if each.may_type else "watch")
            for each in found
        ]
        print_table(["id", "sandbox", "owner", "shown to", "may"], rows)


@app.command()
def unshare(share: ShareId = None, json: Json = False) -> None:
    """Stop sharing a terminal."""
    ended = Client().unshare_terminal(share or _only_share())
    print_result(ended, f"{ended.person} no longer sees that terminal.", json=json)


@app.command()
def join(share: ShareId = None) -> None:
    """Join a terminal that is shared with you. Ctrl-] leaves it."""
    raise typer.Exit(join_terminal(share or _only_share()))


def _only_share() -> str:
    return _only([each.id for each in Client().terminal_shares()], "shared terminal", "shared")


def _only(ids: list[str], kind: str, listing: str) -> str:
    if not ids:
        raise NotFound(f"You have no {kind}.")
    if len(ids) > 1:
        raise Invalid(
            f"You have {len(ids)} {kind}s. Give the id of one, from `sandglass terminals {listing}`."
        )
    return ids[0]
