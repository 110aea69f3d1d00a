"""`sandglass audit`: reads and exports the audit log."""

from typing import Annotated, Literal

import typer

from sandglass.aio.workspace import AuditFilters
from sandglass.blocking.client import Client
from sandglass.cli.display import print_json, print_notice, print_table
from sandglass.cli.files import save
from sandglass.cli.options import Cursor, Json, OutputFile
from sandglass.errors import Invalid
from sandglass.values import with_local_zone

app = typer.Typer()


@app.command()
def audit(
    action: Annotated[
        str | None, typer.Option(help="Only this action, like sandbox.create, or topic, like sandbox.")
    ] = None,
    actor: Annotated[
        str | None,
        typer.Option(help="Only events whose actor's email address or token name contains this text."),
    ] = None,
    subject: Annotated[
        str | None,
        typer.Option(help="Only events about the object with this id, or with this text in its name."),
    ] = None,
    first: Annotated[
        str | None,
        typer.Option("--from", metavar="DAY", help="The first day in UTC, like 2027-03-01, or a time."),
    ] = None,
    last: Annotated[
        str | None, typer.Option("--to", metavar="DAY", help="The last day, which is included, or a time.")
    ] = None,
    limit: Annotated[int | None, typer.Option(help="How many events to show. The default is 50.")] = None,
    cursor: Cursor = None,
    format: Annotated[
        Literal["csv", "json"] | None, typer.Option(help="Export every matching event in this format.")
    ] = None,
    output: OutputFile = None,
    json: Json = False,
) -> None:
    """Show who did what in the workspace, newest first."""
    first, last = (text and with_local_zone(text) for text in (first, last))
    filters = AuditFilters(action=action, actor=actor, subject=subject, first=first, last=last)
    if format or output:
        if cursor or limit is not None:
            raise Invalid("An export contains every matching event, so it takes no --limit or --cursor.")
        save(Client().export_audit(format or ("json" if json else "csv"), **filters), output)
        return

    page = Client().audit(cursor=cursor, limit=50 if limit is None else limit, **filters)
    if json:
        print_json(page.raw)
        return

    rows = [
        (f"{e.created_at:%Y-%m-%d %H:%M:%S}", e.actor, e.action, e.subject_name, e.address, e.token_name)
        for e in page.events
    ]
    print_table(["time (utc)", "who", "action", "subject", "from", "token"], rows)
    if page.next_cursor:
        print_notice(f"For older events, pass --cursor {page.next_cursor}")
