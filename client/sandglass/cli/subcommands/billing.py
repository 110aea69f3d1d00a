"""`sandglass billing`: credit, usage, statements and the ledger."""

import sys
from decimal import Decimal
from typing import Annotated, Any, Literal

import typer

from sandglass.blocking.client import Client
from sandglass.cli.display import print_fields, print_json, print_notice, print_table
from sandglass.cli.files import save
from sandglass.cli.options import Cursor, Json, OutputFile
from sandglass.errors import Invalid

app = typer.Typer(
    name="billing", help="See credit, usage and statements, and set budgets.", no_args_is_help=True
)

_LISTED_TOTALS = 100

Dimension = Literal["sandbox", "meter", "size", "person", "label", "day"]
Month = Annotated[
    str | None,
    typer.Option(metavar="YYYY-MM", help="The month, like 2027-03. The default is this month, in UTC."),
]
First = Annotated[str | None, typer.Option("--from", metavar="DAY", help="The first day, like 2027-03-01.")]
Last = Annotated[str | None, typer.Option("--to", metavar="DAY", help="The last day, which is included.")]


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
def spending(
    by: Annotated[
        str, typer.Option(metavar="size|person|label:NAME", help="What to split the spending by.")
    ] = "size",
    month: Month = None,
    first: First = None,
    last: Last = None,
    json: Json = False,
) -> None:
    """Show the spending of any range of days, and what changed most from the period before."""
    found = Client().spending(by=by, month=month, first=first, last=last)
    if json:
        print_json(found.raw)
        return

    print_table([by, f">{found.currency}"], [(each.name, f"{each.total:,.4f}") for each in found.series])
    print(f"\n{found.first} to {found.last} comes to {found.total:,.4f} {found.currency}.")
    print(f"{found.first_before} to {found.last_before} came to {found.total_before:,.4f}.")
    if found.changes:
        print()
        rows = [
            (c.by, c.key, f"{c.before:,.4f}", f"{c.now:,.4f}", f"{c.now - c.before:+,.4f}")
            for c in found.changes
        ]
        print_table(["by", "changed most", ">before", ">now", ">change"], rows)


@app.command()
def export(
    format: Annotated[
        Literal["csv", "json", "focus"],
        typer.Option(case_sensitive=False, help="The file format. `focus` is FinOps FOCUS."),
    ] = "csv",
    month: Month = None,
    first: First = None,
    last: Last = None,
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
    format: Annotated[
        Literal["text", "pdf"], typer.Option(case_sensitive=False, help="`pdf` is the statement as a file.")
    ] = "text",
    output: Annotated[
        str | None, typer.Option("--output", "-o", metavar="FILE", help="Where to write the PDF.")
    ] = None,
    json: Json = False,
) -> None:
    """Show a month's statement, save it as a PDF, or list the closed statements."""
    if format == "pdf":
        _save_pdf(month, output, json=json)
        return
    if output:
        raise Invalid("--output is for a PDF. Add --format pdf.")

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
    label: Annotated[
        str | None, typer.Option(metavar="NAME=VALUE", help="Cap only what has this label.")
    ] = None,
    person: Annotated[
        str | None, typer.Option(metavar="EMAIL", help="Cap only what this person creates.")
    ] = None,
    json: Json = False,
) -> None:
    """Cap what the workspace, a label or a person may spend in a month."""
    is_removed = amount.strip().lower() == "none"
    found = Client().set_budget(None if is_removed else amount, label=label, person=person)
    whose = f" for {label or person}" if label or person else ""
    if json:
        print_json(found.raw | ({"budgets": [each.raw for each in Client().budgets()]} if whose else {}))
    elif is_removed:
        print(f"There is no budget{whose}.")
    elif whose:
        print(f"The monthly budget{whose} is set. `sandglass billing budgets` lists them all.")
    else:
        print(f"The monthly budget is {found.monthly_budget:,f} {found.currency}.")


@app.command()
def budgets(json: Json = False) -> None:
    """List the budgets of labels and people, with what each has spent this month."""
    found = Client().budgets()
    if json:
        print_json({"budgets": [each.raw for each in found]})
    else:
        rows = [(each.label or each.person, f"{each.spent:,.4f}", each.amount) for each in found]
        print_table(["for", ">spent", ">budget"], rows)


@app.command()
def company(
    name: Annotated[str | None, typer.Option(help="The company's name.")] = None,
    address: Annotated[
        list[str] | None, typer.Option(metavar="LINE", help="A line of its address. Can be repeated.")
    ] = None,
    tax_id: Annotated[str | None, typer.Option(help="Its tax id.")] = None,
    reference: Annotated[str | None, typer.Option(help="Such as a purchase order or a cost centre.")] = None,
    email: Annotated[
        list[str] | None,
        typer.Option(help="Who gets each statement besides the owners and finance. Can be repeated."),
    ] = None,
    json: Json = False,
) -> None:
    """Show or change the details on a statement's PDF. An empty value removes a detail."""
    texts = {
        "name": name,
        "address": "\n".join(address) if address else None,
        "tax_id": tax_id,
        "reference": reference,
    }
    is_changed = email or any(text is not None for text in texts.values())
    found = Client().set_company(**texts, emails=email or None) if is_changed else Client().company()
    if json:
        print_json(found.raw)
        return

    print_fields(
        {
            "Company": found.name or "-",
            "Address": ", ".join(found.address.splitlines()) or None,
            "Tax id": found.tax_id or None,
            "Reference": found.reference or None,
            "Also emailed to": ", ".join(found.emails) or None,
        }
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


def _save_pdf(month: str | None, output: str | None, *, json: bool) -> None:
    if month is None:
        raise Invalid("A PDF is of one month. Name it, like 2027-03.")
    if output is None and (json or sys.stdout.isatty()):
        raise Invalid("Say where to write the PDF, with --output FILE.")
    save([Client().statement_pdf(month)], output)
    if json:
        print_json(Client().statement(month).raw | {"output": output})


def _signed(posting: dict[str, Any]) -> str:
    """A hold or a release only moves credit within the workspace."""
    change = Decimal(posting["change"])
    return f"{change:+f}" if change else f"{posting['amount']} moved"
