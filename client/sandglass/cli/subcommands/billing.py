"""`sandglass billing`."""

from decimal import Decimal
from typing import Annotated, Any, Literal

import typer

from sandglass.blocking.client import Client
from sandglass.cli.display import print_json, print_table, remark
from sandglass.cli.files import save
from sandglass.cli.options import Json, OutputFile

app = typer.Typer(help="Credit and usage.", no_args_is_help=True)

_LISTED_TOTALS = 100

Dimension = Literal["sandbox", "meter", "size", "person", "label", "day"]
Month = Annotated[str | None, typer.Option(metavar="2027-03", help="The default is this month, in UTC.")]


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
        remark(alert)


@app.command()
def usage(
    month: Month = None,
    by: Annotated[Dimension, typer.Option(help="What to add up by.")] = "sandbox",
    json: Json = False,
) -> None:
    """Show a month's usage, dearest first."""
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
            remark(f"Those are the {_LISTED_TOTALS} dearest. `sandglass billing export` has everything.")
    forecast = "" if found.forecast is None else f", and is heading for {found.forecast:f}"
    print(f"In all, {found.month} comes to {found.total:f} {found.currency}{forecast}.")


@app.command()
def export(
    format: Annotated[Literal["csv", "json", "focus"], typer.Option(case_sensitive=False)] = "csv",
    month: Month = None,
    first: Annotated[
        str | None, typer.Option("--from", metavar="DAY", help="The first day, like 2027-03-01.")
    ] = None,
    last: Annotated[
        str | None, typer.Option("--to", metavar="DAY", help="The last day, which is included.")
    ] = None,
    by: Annotated[Dimension | None, typer.Option(help="With --key, only the rows behind one total.")] = None,
    key: Annotated[str | None, typer.Option(help="Which one, like team=web for a label.")] = None,
    output: OutputFile = None,
    json: Annotated[bool, typer.Option("--json", help="The same as --format json.")] = False,
) -> None:
    """Print the rows of usage."""
    rows = Client().export("json" if json else format, month=month, first=first, last=last, by=by, key=key)
    save(rows, output)


@app.command()
def statement(
    month: Annotated[str | None, typer.Argument(help="Like 2027-03. Without it, they are listed.")] = None,
    json: Json = False,
) -> None:
    """Show a month's statement, or list the closed ones."""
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
def ledger(limit: int = 50, cursor: str | None = None, json: Json = False) -> None:
    """List the newest postings."""
    page = Client().ledger(cursor=cursor, limit=limit)
    if json:
        print_json(page.raw)
        return

    print_table(
        ["time", "kind", ">amount", "description"],
        [(p["created_at"][:19], p["kind"], _signed(p), p["description"]) for p in page.postings],
    )
    if page.next_cursor:
        remark(f"For older ones, pass --cursor {page.next_cursor}")


@app.command()
def budget(amount: Annotated[str, typer.Argument(help="An amount, or `none`.")], json: Json = False) -> None:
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
def top_up(amount: str, json: Json = False) -> None:
    """Print the address of a page on which to buy credit."""
    url = Client().top_up(amount)
    if json:
        print_json({"url": url})
    else:
        print(url)


def _signed(posting: dict[str, Any]) -> str:
    """A hold or a release only moves credit within the workspace."""
    change = Decimal(posting["change"])
    return f"{change:+f}" if change else f"{posting['amount']} moved"
