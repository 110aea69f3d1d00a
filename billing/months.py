"""Billing's calendar, which is in UTC. A month is represented by the date of its first day."""

import re
from datetime import UTC, date, datetime, timedelta

from common.errors import ApiError, quoted


def day_of(moment: datetime) -> date:
    return moment.astimezone(UTC).date()


def month_of(moment: datetime) -> date:
    return day_of(moment).replace(day=1)


def next_month(month: date) -> date:
    return (month.replace(day=1) + timedelta(days=32)).replace(day=1)


def previous_month(month: date) -> date:
    return (month.replace(day=1) - timedelta(days=1)).replace(day=1)


def start_of_day(day: date) -> datetime:
    return datetime(day.year, day.month, day.day, tzinfo=UTC)


def parse_month(text: str) -> date:
    if match := re.fullmatch(r"(2[0-9]{3})-(0?[1-9]|1[0-2])", text.strip()):
        return date(int(match[1]), int(match[2]), 1)
    raise ApiError("invalid", f"{quoted(text)} is not a month. Write it like 2027-03.", field="month")
