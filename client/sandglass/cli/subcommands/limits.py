"""`sandglass limits`: what each developer may run and spend."""

from typing import Annotated

import typer

from sandglass.aio.team import LimitChanges
from sandglass.blocking.client import Client
from sandglass.cli.display import (
    print_json,
    print_result,
    print_table,
)
from sandglass.cli.options import Json
from sandglass.errors import Invalid
from sandglass.schemas import Developer, Limits

app = typer.Typer(name="limits", help="Show and set the limits on developers.", no_args_is_help=True)

_HEADINGS = ["developer", ">most running", "largest size", ">monthly spend", ">running", ">spent"]


@app.command()
def show(json: Json = False) -> None:
    """Show your own limits, and your cost this month."""
    own = Client().own_limits()
    if json:
        print_json(own.raw)
    else:
        print_table(_HEADINGS, [_row(own)])


@app.command("list")
def list_limits(json: Json = False) -> None:
    """List the developers, with their limits and their cost this month."""
    found = Client().limits()
    if json:
        print_json(found.raw)
    else:
        print_table(
            _HEADINGS, [("(default)", *_limits(found.defaults), None, None), *map(_row, found.developers)]
        )


@app.command("set")
def set_limits(
    person: Annotated[
        str | None, typer.Argument(metavar="[EMAIL]", help="A developer. Leave it out to set the defaults.")
    ] = None,
    running: Annotated[
        str | None, typer.Option(metavar="COUNT|none", help="The most sandboxes running at once.")
    ] = None,
    largest_size: Annotated[
        str | None, typer.Option(metavar="SIZE|none", help="The largest size that they may choose.")
    ] = None,
    monthly_spend: Annotated[
        str | None,
        typer.Option(metavar="AMOUNT|none", help="The most that their sandboxes may cost in a month."),
    ] = None,
    json: Json = False,
) -> None:
    """Change limits. `none` removes one, and a developer then has the default."""
    changes = LimitChanges()
    if running is not None:
        if (count := _unless_none(running)) is not None and not (count.isdecimal() and len(count) < 10):
            raise Invalid("--running takes a whole number, or none.")
        changes["max_running"] = None if count is None else int(count)
    if largest_size is not None:
        changes["largest_size"] = _unless_none(largest_size)
    if monthly_spend is not None:
        changes["monthly_spend"] = _unless_none(monthly_spend)
    if not changes:
        raise Invalid("Give --running, --largest-size or --monthly-spend.")
    print_result(
        Client().set_limits(person, **changes),
        f"Saved the limits of {person or 'each developer'}.",
        json=json,
    )


def _unless_none(text: str) -> str | None:
    return None if text.strip().lower() == "none" else text.strip()


def _limits(limits: Limits | Developer) -> list[object]:
    return [
        "none" if each is None else each
        for each in (limits.max_running, limits.largest_size, limits.monthly_spend)
    ]


def _row(developer: Developer) -> tuple[object, ...]:
    return (developer.email, *_limits(developer), developer.running, f"{developer.spent:.2f}")
