"""`sandglass sandboxes network` and `allow-lists`: what a sandbox may reach."""

from typing import Annotated

import typer

from sandglass.blocking.client import Client
from sandglass.blocking.sandbox import Sandbox
from sandglass.cli.display import describe_network, from_now, print_json, print_table
from sandglass.cli.options import Allow, Json, SandboxId

app = typer.Typer()


@app.command()
def network(
    id: SandboxId,
    mode: Annotated[
        str | None,
        typer.Argument(
            metavar="[open|none|default]",
            help="The new policy. `default` follows the workspace. Leave it out to only show the policy.",
        ),
    ] = None,
    allow: Allow = None,
    add: Annotated[
        list[str] | None,
        typer.Option(
            metavar="HOST", help="Allow this too, and keep what is allowed already. Can be repeated."
        ),
    ] = None,
    json: Json = False,
) -> None:
    """Show or change a sandbox's network policy. The command also lists blocked connections."""
    sandbox = Sandbox.get(id)
    if mode or allow:
        sandbox.set_network(mode, allow=allow or [])
    if add:
        sandbox.allow(add)

    blocked = sandbox.refusals()
    if json:
        print_json({"network": sandbox.network, "refusals": [each.raw for each in blocked]})
        return

    print(f"The network of {sandbox.name} is {describe_network(sandbox.network)}.")
    if blocked:
        rows = [(each.destination, each.reason, each.count, from_now(each.at)) for each in blocked]
        print_table(["blocked", "reason", ">attempts", "last"], rows)


@app.command("allow-lists")
def allow_lists(json: Json = False) -> None:
    """List the ready lists of hosts, which --allow takes as @NAME."""
    lists = Client().allow_lists()
    if json:
        print_json({"lists": lists})
    else:
        print_table(["list", "hosts"], [(f"@{name}", ", ".join(hosts)) for name, hosts in lists.items()])
