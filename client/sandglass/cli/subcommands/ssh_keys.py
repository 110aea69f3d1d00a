"""`sandglass ssh-keys`: the public keys of the user's account."""

from typing import Annotated

import typer

from sandglass.blocking.client import Client
from sandglass.cli.display import from_now, print_json, print_result, print_table
from sandglass.cli.files import read_text
from sandglass.cli.options import Json
from sandglass.errors import Invalid

app = typer.Typer(name="ssh-keys", help="Manage your public keys for SSH.", no_args_is_help=True)


@app.command()
def add(
    file: Annotated[
        typer.FileBinaryRead,
        typer.Argument(help="The key's file, like ~/.ssh/id_ed25519.pub, or - for standard input."),
    ],
    json: Json = False,
) -> None:
    """Add a public key to your account."""
    text = read_text(file)
    if "PRIVATE KEY" in text or "PuTTY-User-Key" in text:
        raise Invalid("That is a private key, and it was not sent. Give the file that ends in .pub.")

    key = Client().add_ssh_key(text)
    print_result(
        key,
        f"Added {key.fingerprint}. The key is removed when this login or token expires or is revoked. "
        "To add a lasting key, use your Account page.",
        json=json,
    )


@app.command("list")
def list_keys(json: Json = False) -> None:
    """List your SSH keys."""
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
def remove(
    id: Annotated[str, typer.Argument(help="The key's id, which `ssh-keys list` shows.")], json: Json = False
) -> None:
    """Remove an SSH key from your account."""
    key = Client().remove_ssh_key(id)
    print_result(key, f"Removed {key.fingerprint}.", json=json)
