"""`sandglass sandboxes snapshot`."""

from typing import Annotated

import typer

from sandglass.blocking.sandbox import Sandbox
from sandglass.cli.display import (
    conclude,
    progress,
)
from sandglass.cli.options import Json, SandboxId

app = typer.Typer()


@app.command()
def snapshot(
    id: SandboxId, name: Annotated[str, typer.Option(help="For the snapshot.")], json: Json = False
) -> None:
    """Save a sandbox's whole disk, running or not."""
    with progress(f"Saving {id}"):
        saved = Sandbox.named(id).save_snapshot(name)
    conclude(saved, f"Saved. `sandglass sandboxes create --from {saved.name}` starts from it.", json=json)
