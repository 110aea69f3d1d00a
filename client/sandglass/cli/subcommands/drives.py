"""`sandglass drives`."""

from typing import Annotated

import typer

from sandglass.blocking.storage import Drive
from sandglass.cli.display import (
    conclude,
    confirm,
    from_now,
    print_facts,
    print_json,
    print_table,
    remark,
    size,
)
from sandglass.cli.options import Json, Yes

app = typer.Typer(help="Disks that outlive sandboxes.", no_args_is_help=True)


@app.command()
def create(
    name: str,
    size: Annotated[
        str | None, typer.Option(metavar="GIB", help="The most that it can hold. The default is 20.")
    ] = None,
    region: str | None = None,
    json: Json = False,
) -> None:
    """Create a drive, unless it exists."""
    drive = Drive.get_or_create(name, size_gib=size, region=region)
    conclude(
        drive, f"{drive.name} holds up to {drive.size_gib:,} GiB, in the region {drive.region}.", json=json
    )


@app.command("list")
def list_drives(json: Json = False) -> None:
    """List the drives."""
    found = Drive.list()
    if json:
        print_json({"drives": [drive.raw for drive in found], "next_cursor": None})
    elif found:
        rows = [
            (
                d.name,
                d.region,
                size(d.used_bytes),
                f"{d.size_gib:,} GiB",
                d.holder,
                len(d.waiting),
                len(d.readers),
                d.cost,
            )
            for d in found
        ]
        print_table(["name", "region", ">used", ">size", "holder", ">waiting", ">readers", ">cost"], rows)
    else:
        remark("No drives. `sandglass drives create NAME` makes one.")


@app.command()
def show(name: str, json: Json = False) -> None:
    """Show one drive."""
    drive = Drive.get(name)
    if json:
        print_json(drive.raw)
        return

    print_facts(
        {
            "Name": drive.name,
            "Region": drive.region,
            "Used": f"{size(drive.used_bytes)} of {drive.size_gib:,} GiB",
            "Holder": drive.holder or "none",
            "Waiting": ", ".join(drive.waiting) or None,
            "Readers": ", ".join(drive.readers) or None,
            "Last used": from_now(drive.last_used_at) if drive.last_used_at else "never",
            "Cost": drive.cost,
        }
    )


@app.command("delete")
def delete_drive(name: str, yes: Yes = False, json: Json = False) -> None:
    """Delete a drive and its files, for good."""
    drive = Drive.get(name)
    loss = f" {', '.join(drive.mounted_by)} will start without it." if drive.mounted_by else ""
    confirm(
        f"Delete the drive {drive.name}, with {size(drive.used_bytes)} of files, for good?{loss}", yes=yes
    )
    drive.delete()
    conclude(drive, f"Deleted {drive.name}.{loss}", json=json)
