"""`sandglass-server set-prices`."""

from typing import Any

from django.core.management import CommandParser

from billing.management.base import MoneyCommand
from billing.models import Meter, PriceList
from billing.money import to_nanos, to_text
from billing.months import start_of_day
from billing.prices.lists import TERMS, lists_from_now, prices_in
from billing.prices.schedule import cancel_prices, change_prices, describe_changes
from common.amounts import parse_amount, parse_multiplier
from common.errors import ApiError
from common.quantities import parse_day
from workspaces.management.operator import current_operator


class Command(MoneyCommand):
    help = (
        "Change prices, and print the current and the scheduled price lists. "
        "Prices that you do not name stay the same, and running sandboxes keep their price."
    )

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument(
            "--from", dest="first_day", metavar="DAY", help="the first day, in UTC (default: now)"
        )
        parser.add_argument("--cancel", metavar="DAY", help="drop the change that is scheduled for this day")
        parser.add_argument("--rate", help="the price of a minute at 1×")
        parser.add_argument("--multiplier", action="append", default=[], metavar="SIZE=N")
        parser.add_argument(
            "--minimum", type=int, metavar="SECONDS", help="the shortest time that a run is charged for"
        )
        parser.add_argument(
            "--increment",
            type=int,
            metavar="SECONDS",
            help="a run's time is rounded up to a multiple of this",
        )
        parser.add_argument(
            "--persistent-increment",
            type=int,
            metavar="SECONDS",
            help="the increment for persistent sandboxes",
        )
        for meter in Meter:
            parser.add_argument(f"--{meter.value}", metavar="PRICE", help=f"the price of a {meter.unit}")
            parser.add_argument(
                f"--{meter.value}-included", type=int, metavar="N", help=f"{meter.unit} free each month"
            )

    def handle(
        self, *, first_day: str | None, cancel: str | None, multiplier: list[str], **options: Any
    ) -> None:
        pairs = (pair.partition("=") for pair in multiplier)
        multipliers = {size.strip().lower(): parse_multiplier(value) for size, _, value in pairs}
        terms = {name: value for name, value in _terms(options).items() if value is not None}
        is_change = bool(first_day or multipliers or terms)
        if cancel and is_change:
            raise ApiError("invalid", "Pass --cancel by itself, and change prices with another command.")

        if cancel:
            cancel_prices(operator=current_operator(), day=parse_day(cancel))
        elif is_change:
            starts_at = start_of_day(parse_day(first_day)) if first_day else None
            change_prices(operator=current_operator(), starts_at=starts_at, multipliers=multipliers, **terms)

        current, *scheduled = lists_from_now()
        self._print("In force", current)
        for each in scheduled:
            self._print(
                f"From {each.starts_at:%Y-%m-%d}, with {', '.join(describe_changes(each)) or 'no change'}",
                each,
            )

    def _print(self, heading: str, price_list: PriceList) -> None:
        rows = [
            (price.size, f"{to_text(price.tariff.nanos_per_hour)} an hour")
            for price in prices_in(price_list).values()
        ]
        rows += [(term.title, term.show(getattr(price_list, name))) for name, term in TERMS.items()]
        self.stdout.write("\n".join([f"{heading}:", *(f"  {name:24} {value}" for name, value in rows)]))


def _terms(options: dict[str, Any]) -> dict[str, int | None]:
    amounts = {
        "nanos_per_minute": options["rate"],
        **{f"{meter}_nanos": options[meter] for meter in Meter.values},
    }
    return {
        **{name: to_nanos(parse_amount(text)) for name, text in amounts.items() if text is not None},
        **{f"{name}_seconds": options[name] for name in ("minimum", "increment", "persistent_increment")},
        **{f"{meter}_included": options[f"{meter}_included"] for meter in Meter.values},
    }
