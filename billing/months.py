"""Billing's calendar, which is UTC."""

from datetime import UTC, date, datetime, timedelta


def start_of_day(day: date) -> datetime:
    return datetime(day.year, day.month, day.day, tzinfo=UTC)


def start_of_month(moment: datetime) -> datetime:
    return start_of_day(moment.astimezone(UTC).date().replace(day=1))


def start_of_next_month(moment: datetime) -> datetime:
    return start_of_month(start_of_month(moment) + timedelta(days=32))
