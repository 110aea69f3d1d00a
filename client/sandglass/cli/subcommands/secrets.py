"""`sandglass secrets`: keys that sandboxes can use, and need not hold."""

from typing import Annotated

import typer

from sandglass.blocking.client import Client
from sandglass.cli.display import confirm, from_now, print_json, print_notice, print_result, print_table
from sandglass.cli.files import read_secret
from sandglass.cli.options import Json, Yes
from sandglass.errors import Invalid
from sandglass.schemas import Secret

app = typer.Typer(name="secrets", help="Store keys that sandboxes can use.", no_args_is_help=True)

Name = Annotated[str, typer.Argument(help="The name of its variable, like OPENAI_API_KEY.")]


@app.command("set")
def set_secret(
    name: Name,
    host: Annotated[
        list[str] | None,
        typer.Option(
            help="Send the value only to this host, and give sandboxes a placeholder. Can be repeated."
        ),
    ] = None,
    no_hosts: Annotated[
        bool, typer.Option("--no-hosts", help="Remove its hosts, which makes it an ordinary variable.")
    ] = False,
    attachable_by: Annotated[
        list[str] | None,
        typer.Option(
            metavar="admins|developers|EMAIL",
            help="Who may attach it. By default, only owners and admins may. Can be repeated.",
        ),
    ] = None,
    agents: Annotated[
        bool | None,
        typer.Option(help="Whether those people's agent tokens may too. By default they may not."),
    ] = None,
    keep_value: Annotated[bool, typer.Option("--keep-value", help="Change only the other settings.")] = False,
    json: Json = False,
) -> None:
    """Store a secret, or change it.

    The command asks for the value, or reads it from standard input. A setting that you leave out stays as it is.
    """
    if "=" in name:
        raise Invalid(
            "Give only the name here, and the value on standard input, where no shell's history keeps it."
        )
    if host and no_hosts:
        raise Invalid("Give --host or --no-hosts, and not both.")

    value, hosts = None if keep_value else read_secret("Value"), [] if no_hosts else host or None
    secret = Client().set_secret(name, value, hosts=hosts, attachable_by=attachable_by or None, agents=agents)
    where = (
        f"Sandboxes get a placeholder, and the value goes only to {', '.join(secret.hosts)}."
        if secret.hosts
        else "It has no host, so it is an ordinary variable that a sandbox can read."
    )
    _report(secret, f"Saved {secret.name}. {where}", json=json)


@app.command("list")
def list_secrets(json: Json = False) -> None:
    """List the secrets that you may attach. Their values are never shown."""
    found = Client().secrets()
    if json:
        print_json({"secrets": [each.raw for each in found]})
    elif found:
        print_table(["name", "goes to", "attachable by", ">sandboxes", "last used"], map(_row, found))
    else:
        print_notice("No secrets. `sandglass secrets set NAME --host HOST` stores one.")


@app.command()
def delete(name: Name, yes: Yes = False, json: Json = False) -> None:
    """Delete a secret. Sandboxes lose it from their next request."""
    confirm(f"Delete the secret {name}?", yes=yes)
    secret = Client().delete_secret(name)
    _report(secret, f"Deleted {secret.name}.", json=json)


def _report(secret: Secret, sentence: str, *, json: bool) -> None:
    print_result(secret, sentence, json=json)
    if secret.pending and not json:
        print_notice("A host did not answer. Its sandboxes follow once it does.")


def _row(secret: Secret) -> tuple[object, ...]:
    return (
        secret.name,
        ", ".join(secret.hosts) or "(an ordinary variable)",
        ", ".join([*secret.attachable_by, *(["their agents"] if secret.agents else [])]),
        secret.sandboxes,
        from_now(secret.last_used_at) if secret.last_used_at else "-",
    )
