"""`sandglass sandboxes snapshot`."""

from typing import Annotated

import typer

from sandglass.blocking.sandbox import Sandbox
from sandglass.cli.display import (
    print_result,
    progress,
)
from sandglass.cli.options import Json, SandboxId

app = typer.Typer()


@app.command()
def snapshot(
    id: SandboxId,
    name: Annotated[str, typer.Option(help="A name for the snapshot.")],
    memory: Annotated[
        bool,
        typer.Option("--memory", help="Also keep its running processes, with any secrets that they hold."),
    ] = False,
    json: Json = False,
) -> None:
    """Save a sandbox's whole disk as a snapshot. The sandbox can be running, paused or stopped."""
    with progress(f"Saving {id}"):
        saved = Sandbox.named(id).save_snapshot(name, memory=memory)
    print_result(
        saved,
        f"Saved. `sandglass sandboxes create --from {saved.name}` starts from this snapshot.",
        json=json,
    )
