"""`sandglass billing`: credit, usage, statements and the ledger."""

from decimal import Decimal
from typing import Annotated, Any, Literal

import typer

from sandglass.blocking.client import Client
from sandglass.cli.display import print_json, print_notice, print_table
from sandglass.cli.files import save
from sandglass.cli.options import Cursor, Json, OutputFile

app = typer.Typer(
    name="billing", help="See credit, usage and statements, and set a budget.", no_args_is_help=True
)

_LISTED_TOTALS = 100

Dimension = Literal["sandbox", "meter", "size", "person", "label", "day"]
Month = Annotated[
    str | None,
    typer.Option(metavar="YYYY-MM", help="The month, like 2027-03. The default is this month, in UTC."),
]


@app.command()
def balance(json: Json = False) -> None:
    """Show the workspace's credit."""
    found = Client().balance()
    if json:
        print_json(found.raw)
        return

    names = ("allowance", "prepaid", "reserved", "available")
    print_table(
        ["credit", f">{found.currency}"], [(name.title(), f"{getattr(found, name):,.4f}") for name in names]
    )
    minutes = "1 minute" if found.allowance_minutes == 1 else f"{found.allowance_minutes:,} minutes"
    print(f"The allowance left is {minutes} at 1×.")
    if found.monthly_budget is not None:
        print(f"The monthly budget is {found.monthly_budget:,f}.")
    for alert in found.alerts:
        print_notice(alert)


@app.command()
def usage(
    month: Month = None,
    by: Annotated[Dimension, typer.Option(help="What to total the usage by.")] = "sandbox",
    json: Json = False,
) -> None:
    """Show a month's usage, highest cost first."""
    found = Client().usage(month)
    if json:
        print_json(found.raw)
        return

    if by == "day":
        print_table(
            ["day", f">{found.currency}"],
            [(day, f"{Decimal(amount):.5f}") for day, amount in found.by_day.items()],
        )
    elif totals := found.raw[f"by_{by}"]:
        rows = [
            (
                total["name"],
                f"{total['seconds']:,}" if total["seconds"] else None,
                f"{Decimal(total['amount']):.5f}",
            )
            for total in totals
        ]
        print_table([by, ">seconds", f">{found.currency}"], rows)
        if len(rows) == _LISTED_TOTALS:
            print_notice(
                f"Those are the {_LISTED_TOTALS} largest totals. `sandglass billing export` has everything."
            )
    forecast = "" if found.forecast is None else f", and is heading for {found.forecast:f}"
    print(f"In all, {found.month} comes to {found.total:f} {found.currency}{forecast}.")


@app.command()
def export(
    format: Annotated[
        Literal["csv", "json", "focus"],
        typer.Option(case_sensitive=False, help="The file format. `focus` is FinOps FOCUS."),
    ] = "csv",
    month: Month = None,
    first: Annotated[
        str | None, typer.Option("--from", metavar="DAY", help="The first day, like 2027-03-01.")
    ] = None,
    last: Annotated[
        str | None, typer.Option("--to", metavar="DAY", help="The last day, which is included.")
    ] = None,
    by: Annotated[
        Dimension | None,
        typer.Option(help="Export only the rows of one sandbox, label or the like, which --key names."),
    ] = None,
    key: Annotated[str | None, typer.Option(help="The value for --by, like team=web for a label.")] = None,
    output: OutputFile = None,
    json: Annotated[bool, typer.Option("--json", help="The same as --format json.")] = False,
) -> None:
    """Export usage row by row, for a month or a range of days."""
    rows = Client().export("json" if json else format, month=month, first=first, last=last, by=by, key=key)
    save(rows, output)


@app.command()
def statement(
    month: Annotated[
        str | None, typer.Argument(help="The month, like 2027-03. Leave it out to list the statements.")
    ] = None,
    json: Json = False,
) -> None:
    """Show a month's statement, or list the closed statements."""
    if month is None:
        closed = Client().statements()
        if json:
            print_json({"statements": [each.raw for each in closed]})
        else:
            print_table(
                ["month", ">opening", ">charged", ">closing"],
                [(s.month, s.opening, s.charged, s.closing) for s in closed],
            )
        return

    found = Client().statement(month)
    if json:
        print_json(found.raw)
        return

    rows = [
        ("Opening balance", found.opening),
        *((line["description"], line["amount"]) for line in found.lines),
    ]
    rows += [("Rounding", found.rounding)] if found.rounding else []
    print_table(
        [found.month, f">{found.currency}"],
        [*rows, ("Closing balance" if found.closed_at else "Balance so far", found.closing)],
    )


@app.command()
def ledger(
    limit: Annotated[int, typer.Option(help="How many postings to show.")] = 50,
    cursor: Cursor = None,
    json: Json = False,
) -> None:
    """List the changes to the workspace's credit, newest first."""
    page = Client().ledger(cursor=cursor, limit=limit)
    if json:
        print_json(page.raw)
        return

    print_table(
        ["time", "kind", ">amount", "description"],
        [(p["created_at"][:19], p["kind"], _signed(p), p["description"]) for p in page.postings],
    )
    if page.next_cursor:
        print_notice(f"For older postings, pass --cursor {page.next_cursor}")


@app.command()
def budget(
    amount: Annotated[str, typer.Argument(help="The monthly budget, like 200, or `none` to remove it.")],
    json: Json = False,
) -> None:
    """Cap what the workspace may spend in a month."""
    found = Client().set_budget(None if amount.strip().lower() == "none" else amount)
    if json:
        print_json(found.raw)
    else:
        print(
            "There is no budget."
            if found.monthly_budget is None
            else f"The monthly budget is {found.monthly_budget:,f} {found.currency}."
        )


@app.command("top-up")
def top_up(
    amount: Annotated[str, typer.Argument(help="How much credit to buy, like 25.")], json: Json = False
) -> None:
    """Print a link to a payment page for buying credit."""
    url = Client().top_up(amount)
    if json:
        print_json({"url": url})
    else:
        print(url)


def _signed(posting: dict[str, Any]) -> str:
    """A hold or a release only moves credit within the workspace."""
    change = Decimal(posting["change"])
    return f"{change:+f}" if change else f"{posting['amount']} moved"
