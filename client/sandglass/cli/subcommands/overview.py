"""`sandglass overview`: what an admin should look at."""

from datetime import datetime
from typing import Annotated

import typer

from sandglass.blocking.client import Client
from sandglass.cli.display import (
    from_now,
    print_json,
    print_table,
    size,
)
from sandglass.cli.options import Json, duration_option

app = typer.Typer()


@app.command()
def overview(
    span: Annotated[
        str, typer.Option(metavar="1h|24h|7d", help="How far back to look for failed starts.")
    ] = "24h",
    idle: Annotated[str, duration_option("How long a sandbox must have done nothing.")] = "10m",
    json: Json = False,
) -> None:
    """Show failed starts, coming expiries, and what is paid for in vain."""
    found = Client().overview(span=span, idle=idle)
    if json:
        print_json(found.raw)
        return

    print(
        f"Running: {found.running:,}. Idle: {found.idle_count:,}. Failed starts in {span}: {found.failure_count:,}. "
        f"Expiring within a day: {found.expiring_count:,}."
    )
    rows = [
        *(("idle", each["name"], f"Costs {each['price_per_hour']} an hour.") for each in found.idle),
        *(
            (
                "oversized",
                each["name"],
                f"{each['suggested_size']} would save {each['saving_per_hour']} an hour.",
            )
            for each in found.oversized
        ),
        *(
            ("unused", each["name"], f"This {each['kind']} stores {size(each['used_bytes'])}.")
            for each in found.unused
        ),
        *(("failed", each["person"], f"{each['count']:,}×: {each['message']}") for each in found.failures),
        *(
            ("expiring", each["name"], f"Expires {from_now(datetime.fromisoformat(each['expires_at']))}.")
            for each in found.expiring
        ),
    ]
    if rows:
        print_table(["finding", "of", "detail"], rows)
