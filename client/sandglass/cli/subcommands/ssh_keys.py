"""`sandglass ssh-keys`."""

from typing import Annotated

import typer

from sandglass.blocking.client import Client
from sandglass.cli.display import conclude, from_now, print_json, print_table
from sandglass.cli.files import read_text
from sandglass.cli.options import Json
from sandglass.errors import Invalid

app = typer.Typer(help="The public keys that SSH accepts for you.", no_args_is_help=True)


@app.command()
def add(
    file: Annotated[typer.FileBinaryRead, typer.Argument(help="Like ~/.ssh/id_ed25519.pub, or - for stdin.")],
    json: Json = False,
) -> None:
    """Add a public key to your account."""
    text = read_text(file)
    if "PRIVATE KEY" in text or "PuTTY-User-Key" in text:
        raise Invalid("That is a private key, and it was not sent. Give the file that ends in .pub.")

    key = Client().add_ssh_key(text)
    conclude(
        key,
        f"Added {key.fingerprint}. It ends with this login or token. "
        "One added on your Account page stands alone.",
        json=json,
    )


@app.command("list")
def list_keys(json: Json = False) -> None:
    """List your keys."""
    found = Client().ssh_keys()
    if json:
        print_json({"ssh_keys": [key.raw for key in found]})
    else:
        rows = [
            (key.id, key.name, key.fingerprint, from_now(key.expires_at) if key.expires_at else "never")
            for key in found
        ]
        print_table(["id", "name", "fingerprint", "expires"], rows)


@app.command()
def remove(id: str, json: Json = False) -> None:
    """Remove a key."""
    key = Client().remove_ssh_key(id)
    conclude(key, f"Removed {key.fingerprint}.", json=json)
