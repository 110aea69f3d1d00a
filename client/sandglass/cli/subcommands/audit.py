"""`sandglass audit`."""

from typing import Annotated, Literal

import typer

from sandglass.aio.workspace import AuditFilters
from sandglass.blocking.client import Client
from sandglass.cli.display import print_json, print_table, remark
from sandglass.cli.files import save
from sandglass.cli.options import Json, OutputFile
from sandglass.errors import Invalid
from sandglass.values import typed_time

app = typer.Typer()


@app.command()
def audit(
    action: Annotated[str | None, typer.Option(help="Like sandbox.create, or a topic like sandbox.")] = None,
    actor: Annotated[str | None, typer.Option(help="Part of an address, or of a token's name.")] = None,
    subject: Annotated[str | None, typer.Option(help="Part of a name, or an id.")] = None,
    first: Annotated[str | None, typer.Option("--from", metavar="DAY")] = None,
    last: Annotated[str | None, typer.Option("--to", metavar="DAY")] = None,
    limit: Annotated[int | None, typer.Option(help="How many to show. The default is 50.")] = None,
    cursor: str | None = None,
    format: Annotated[Literal["csv", "json"] | None, typer.Option(help="Export all that matches.")] = None,
    output: OutputFile = None,
    json: Json = False,
) -> None:
    """Show who did what in the workspace, newest first."""
    first, last = (text and typed_time(text) for text in (first, last))
    filters = AuditFilters(action=action, actor=actor, subject=subject, first=first, last=last)
    if format or output:
        if cursor or limit is not None:
            raise Invalid("An export has all that matches, so it takes no --limit or --cursor.")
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
        remark(f"For older ones, pass --cursor {page.next_cursor}")
