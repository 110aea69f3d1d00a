"""Prints for people. Results go to stdout, and progress and notices go to stderr."""

import contextlib
import itertools
import json
import re
import sys
from collections.abc import Iterable, Iterator, Mapping, Sequence
from datetime import UTC, datetime
from decimal import Decimal
from typing import Any

from sandglass.base_schema import Schema
from sandglass.errors import Invalid

_STATE_STYLES = {
    "running": "green",
    "starting": "cyan",
    "pausing": "cyan",
    "paused": "yellow",
    "stopping": "cyan",
    "deleting": "cyan",
    "failed": "red",
}
_UNITS = [("d", 86400), ("h", 3600), ("m", 60), ("s", 1)]


def print_json(result: Any) -> None:
    print(json.dumps(result, indent=2))


def print_result(result: Schema, sentence: str, *, json: bool) -> None:
    if json:
        print_json(result.raw)
    else:
        print(sentence)


def confirm(question: str, *, yes: bool) -> None:
    import typer

    if yes:
        return
    if not (sys.stdin and sys.stdin.isatty()):
        raise Invalid(f"{question} There is no terminal to ask on, so pass --yes.")
    if not typer.confirm(question, err=True):
        raise typer.Exit(1)


def print_notice(text: str) -> None:
    print(text, file=sys.stderr, flush=True)


def print_log(text: str, *, to_stdout: bool = False) -> None:
    """Shows a part of a build's log. Colours stay, but no other escape sequence reaches this terminal."""
    parts = re.split(r"(\x1b\[[0-9;]*m|[\n\r\t])", text)
    shown = "".join(part if number % 2 else printable(part) for number, part in enumerate(parts))
    print(shown, end="", file=sys.stdout if to_stdout else sys.stderr, flush=True)


@contextlib.contextmanager
def progress(text: str) -> Iterator[None]:
    if not sys.stderr.isatty():
        yield
        return

    from rich.console import Console
    from rich.text import Text

    with Console(stderr=True).status(Text(text)):
        yield


def print_table(
    headings: Sequence[str], rows: Iterable[Sequence[object]], *, show_header: bool = True
) -> None:
    """A heading that begins with ">" marks a column of numbers, which is aligned right."""
    from rich.console import Console
    from rich.table import Table
    from rich.text import Text

    rows = list(rows)
    # A column that the user's role may not see is null in every row, and is left out.
    shown = [n for n in range(len(headings)) if not rows or any(row[n] is not None for row in rows)]

    table = Table(box=None, pad_edge=False, header_style="dim", show_header=show_header)
    for heading in (headings[n] for n in shown):
        table.add_column(
            heading.lstrip(">").upper(), justify="right" if heading[0] == ">" else "left", overflow="fold"
        )
    for row in rows:
        table.add_row(*(Text(cell, _STATE_STYLES.get(cell, "")) for cell in (_cell(row[n]) for n in shown)))

    # In a pipe, each row stays on one line.
    console = Console(width=None if sys.stdout.isatty() else 10_000)
    with console.capture() as capture:
        console.print(table)
    print(*(line.rstrip() for line in capture.get().splitlines()), sep="\n")


def print_fields(fields: Mapping[str, object]) -> None:
    print_table(
        ["name", "value"],
        [(name, value) for name, value in fields.items() if value is not None],
        show_header=False,
    )


def duration(seconds: float) -> str:
    rest = max(int(seconds), 0)
    for (unit, length), (smaller, smaller_length) in itertools.pairwise(_UNITS):
        if rest >= length:
            return f"{rest // length}{unit} {rest % length // smaller_length}{smaller}"
    return f"{rest}s"


def size(count: float) -> str:
    """Formats a number of bytes in powers of 1,000, which is how storage is priced."""
    for unit in ("B", "kB", "MB", "GB"):
        if count < 999.5:
            return f"{count:.3g} {unit}"
        count /= 1000
    return f"{count:.3g} TB"


def describe_network(policy: Mapping[str, Any]) -> str:
    return f"only {', '.join(policy['allow'])}" if policy["allow"] else str(policy["mode"])


def from_now(moment: datetime) -> str:
    seconds = (moment - datetime.now(UTC)).total_seconds()
    return f"in {duration(seconds)}" if seconds > 0 else f"{duration(-seconds)} ago"


def printable(text: str) -> str:
    """Removes control characters, so that other people's text cannot send escape sequences to this terminal."""
    return "".join(character if character.isprintable() else " " for character in text)


def _cell(value: object) -> str:
    return printable("-" if value is None else f"{value:f}" if isinstance(value, Decimal) else str(value))
