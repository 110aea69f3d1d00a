"""`sandglass snapshots`: saved copies of sandboxes' disks."""

from typing import Annotated

import typer

from sandglass.blocking.storage import Snapshot
from sandglass.cli.display import (
    confirm,
    duration,
    print_json,
    print_notice,
    print_result,
    print_table,
    size,
)
from sandglass.cli.options import Json, Yes

app = typer.Typer(
    name="snapshots", help="Manage snapshots, from which new sandboxes can start.", no_args_is_help=True
)


@app.command("list")
def list_snapshots(json: Json = False) -> None:
    """List the snapshots, with their set-up and start times."""
    found = Snapshot.list()
    if json:
        print_json({"snapshots": [snapshot.raw for snapshot in found], "next_cursor": None})
    elif found:
        rows = [
            (
                s.name,
                s.source,
                size(s.used_bytes),
                size(s.memory_bytes) if s.memory_bytes else None,
                duration(s.setup_seconds),
                s.start_seconds and f"{s.start_seconds:.1f}s",
                s.cost,
            )
            for s in found
        ]
        print_table(
            ["name", "from", ">size", ">of which memory", ">set-up took", ">starts in", ">cost"], rows
        )
    else:
        print_notice("No snapshots. `sandglass sandboxes snapshot ID --name NAME` makes one.")


@app.command("delete")
def delete_snapshot(
    name: Annotated[str, typer.Argument(help="The snapshot's name or id.")],
    yes: Yes = False,
    json: Json = False,
) -> None:
    """Delete a snapshot. Sandboxes that were made from it are not affected."""
    snapshot = Snapshot.get(name)
    confirm(f"Permanently delete the snapshot {snapshot.name}?", yes=yes)
    snapshot.delete()
    print_result(snapshot, f"Deleted {snapshot.name}.", json=json)
