"""`sandglass snapshots`."""

import typer

from sandglass.blocking.storage import Snapshot
from sandglass.cli.display import (
    conclude,
    confirm,
    duration,
    print_json,
    print_table,
    remark,
    size,
)
from sandglass.cli.options import Json, Yes

app = typer.Typer(help="Saved sandboxes to create others from.", no_args_is_help=True)


@app.command("list")
def list_snapshots(json: Json = False) -> None:
    """List the snapshots, with the time that each saves."""
    found = Snapshot.list()
    if json:
        print_json({"snapshots": [snapshot.raw for snapshot in found], "next_cursor": None})
    elif found:
        rows = [
            (
                s.name,
                s.source,
                size(s.used_bytes),
                duration(s.setup_seconds),
                s.start_seconds and f"{s.start_seconds:.1f}s",
                s.cost,
            )
            for s in found
        ]
        print_table(["name", "from", ">size", ">set-up took", ">starts in", ">cost"], rows)
    else:
        remark("No snapshots. `sandglass sandboxes snapshot ID --name NAME` makes one.")


@app.command("delete")
def delete_snapshot(name: str, yes: Yes = False, json: Json = False) -> None:
    """Delete a snapshot. Sandboxes that were made from it are not affected."""
    snapshot = Snapshot.get(name)
    confirm(f"Delete the snapshot {snapshot.name}, for good?", yes=yes)
    snapshot.delete()
    conclude(snapshot, f"Deleted {snapshot.name}.", json=json)
