"""Typing is forgiven where it is unambiguous."""

from datetime import UTC, datetime

import pytest

from common.errors import ApiError
from common.quantities import format_seconds, parse_gib, parse_lifetime, parse_seconds


def seconds(value):
    return parse_seconds(value, field="ttl", least=1, most=8 * 3600)


@pytest.mark.parametrize(
    ("text", "expected"), [("90s", 90), ("1h30m", 5400), (" 1H 30 min", 5400), ("1.5h", 5400), ("45", 45)]
)
def test_durations(text, expected):
    assert seconds(text) == expected == seconds(format_seconds(expected))


@pytest.mark.parametrize(
    "value", ["", "soon", "-5m", "1h30", "5ms", "٣m", "9h", 0, float("nan"), float("inf"), "1" * 500]
)
def test_other_durations_are_refused_with_what_is_valid(value):
    with pytest.raises(ApiError, match=r"like 90s|from 1s to 8h"):
        seconds(value)


def lifetime_days(value):
    since = datetime(2027, 3, 1, tzinfo=UTC)
    return parse_lifetime(value, field="expiry", most=400 * 86400, since=since) / 86400


@pytest.mark.parametrize("text", ["6M", "6 M", "1d6M"])
def test_a_capital_m_is_refused_since_it_may_be_months(text):
    with pytest.raises(ApiError, match="6m for minutes, or 6mo for months"):
        seconds(text)


@pytest.mark.parametrize(
    ("value", "days"),
    [
        (86400, 1),
        ("1w", 7),
        ("2 Weeks 1d", 15),
        ("6mo", 180),
        ("1y", 365),
        ("11H60M", 0.5),
        ("720 MIN", 0.5),
        ("2027-03-31", 31),
        (" 2027/3/1", 1),
        ("2027-03-02T12:00Z", 1.5),
        ("2027-03-02 14:00:00+02:00", 1.5),
    ],
)
def test_a_lifetime_is_a_duration_a_last_day_or_a_time(value, days):
    assert lifetime_days(value) == days


@pytest.mark.parametrize(
    ("value", "cause"),
    [
        ("2027-02-28", "has passed"),
        ("2030-01-01", "too late. The expiry can reach to 2028-04-04T00:00Z"),
        ("2027-03-02T12:00", "no time zone"),
        ("2027-02-30", "not a date"),
        ("9999-12-31T23:59-23:00", "not a date"),
        ("never", "from 1s to 400d"),
    ],
)
def test_other_lifetimes_are_refused_with_the_cause(value, cause):
    with pytest.raises(ApiError, match=cause):
        lifetime_days(value)


@pytest.mark.parametrize("value", [20, "20", "20G", "20GiB", "20 gb"])
def test_disks(value):
    assert parse_gib(value, least=5, most=64) == 20


@pytest.mark.parametrize("value", [4, "65", "20M", "20.5", "twenty"])
def test_other_disks_are_refused(value):
    with pytest.raises(ApiError, match="from 5 to 64"):
        parse_gib(value, least=5, most=64)
