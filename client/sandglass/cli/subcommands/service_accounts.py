"""`sandglass service-accounts`: tokens that belong to the workspace, and to no person."""

from typing import Annotated

import typer

from sandglass.blocking.client import Client
from sandglass.cli.display import (
    confirm,
    from_now,
    print_json,
    print_notice,
    print_result,
    print_table,
)
from sandglass.cli.options import Expires, Grace, Json, Scope, SpendCap, Yes
from sandglass.schemas import ServiceAccount

app = typer.Typer(
    name="service-accounts", help="Manage accounts for CI and other programs.", no_args_is_help=True
)

Name = Annotated[str, typer.Argument(help="The account's name.")]


@app.command()
def create(
    name: Name,
    role: Annotated[str, typer.Option(metavar="admin|developer|member|finance", help="The account's role.")],
    scope: Scope = "full",
    expires: Expires = "90d",
    spend_cap: SpendCap = None,
    json: Json = False,
) -> None:
    """Create a service account, and print its token. The token is never shown again."""
    account = Client().create_service_account(
        name, role=role, scope=scope, expires_in=expires, spend_cap=spend_cap
    )
    _print_secret(account, json=json)


@app.command("list")
def list_accounts(json: Json = False) -> None:
    """List the service accounts."""
    found = Client().service_accounts()
    if json:
        print_json({"service_accounts": [account.raw for account in found]})
        return

    rows = [
        (
            each.name,
            each.role,
            each.scope,
            each.spend_cap,
            *(from_now(moment) if moment else "never" for moment in (each.last_used_at, each.expires_at)),
        )
        for each in found
    ]
    print_table(["name", "role", "scope", ">spend cap", "last used", "expires"], rows)


@app.command()
def rotate(name: Name, grace: Grace = None, json: Json = False) -> None:
    """Give a service account a new secret, and print it."""
    _print_secret(Client().rotate_service_account(name, grace=grace), json=json)


@app.command()
def delete(name: Name, yes: Yes = False, json: Json = False) -> None:
    """Delete a service account. Its sandboxes stay."""
    confirm(f"Delete the service account {name}? Its token stops working at once.", yes=yes)
    account = Client().delete_service_account(name)
    print_result(account, f"Deleted {account.name}.", json=json)


def _print_secret(account: ServiceAccount, *, json: bool) -> None:
    print_result(account, account.token or "", json=json)
    if not json:
        expiry = f"expires {from_now(account.expires_at)}" if account.expires_at else "never expires"
        print_notice(f"The token of {account.name} has the {account.role} role, and {expiry}.")
