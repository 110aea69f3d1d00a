"""`sandglass billing`."""

import typer

from sandglass.blocking import Client
from sandglass.cli.display import print_json, print_table
from sandglass.cli.options import Json

app = typer.Typer(help="Credit and usage.", no_args_is_help=True)


@app.command()
def balance(json: Json = False) -> None:
    """Show the workspace's credit."""
    found = Client().balance()
    if json:
        print_json(found.raw)
        return

    names = ("allowance", "prepaid", "reserved", "available")
    print_table(
        ["credit", f">{found.currency}"], [(name.title(), f"{getattr(found, name):,.4f}") for name in names]
    )
