"""`sandglass drives`: disks that outlive the sandboxes that mount them."""

from typing import Annotated

import typer

from sandglass.blocking.storage import Drive
from sandglass.cli.display import (
    confirm,
    from_now,
    print_fields,
    print_json,
    print_notice,
    print_result,
    print_table,
    size,
)
from sandglass.cli.options import Json, Yes

app = typer.Typer(
    name="drives", help="Manage drives, which are disks that outlive sandboxes.", no_args_is_help=True
)

DriveName = Annotated[str, typer.Argument(help="The drive's name or id.")]


@app.command()
def create(
    name: Annotated[str, typer.Argument(help="A name for the drive.")],
    size: Annotated[
        str | None, typer.Option(metavar="GIB", help="The drive's capacity, in GiB. The default is 20.")
    ] = None,
    region: Annotated[
        str | None, typer.Option(help="The region to keep the drive in. Only sandboxes there can mount it.")
    ] = None,
    json: Json = False,
) -> None:
    """Create a drive, unless one with that name exists."""
    drive = Drive.get_or_create(name, size_gib=size, region=region)
    print_result(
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
        print_notice("No drives. `sandglass drives create NAME` makes one.")


@app.command()
def show(name: DriveName, json: Json = False) -> None:
    """Show a drive's size, cost and the sandboxes that use it."""
    drive = Drive.get(name)
    if json:
        print_json(drive.raw)
        return

    print_fields(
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


@app.command()
def grow(
    name: DriveName,
    size: Annotated[str, typer.Option(metavar="GIB", help="The new capacity, in GiB.")],
    json: Json = False,
) -> None:
    """Make a drive larger, from the next start of a sandbox that writes to it."""
    drive = Drive.get(name)
    drive.grow(size)
    print_result(
        drive, f"{drive.name} holds up to {drive.size_gib:,} GiB from its next writer's start.", json=json
    )


@app.command("delete")
def delete_drive(name: DriveName, yes: Yes = False, json: Json = False) -> None:
    """Delete a drive and its files permanently."""
    drive = Drive.get(name)
    loss = f" {', '.join(drive.mounted_by)} will start without it." if drive.mounted_by else ""
    confirm(
        f"Permanently delete the drive {drive.name}, with {size(drive.used_bytes)} of files?{loss}", yes=yes
    )
    drive.delete()
    print_result(drive, f"Deleted {drive.name}.{loss}", json=json)
