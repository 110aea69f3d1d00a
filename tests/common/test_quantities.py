"""Typing is forgiven where it is unambiguous."""

import pytest

from common.quantities import format_seconds, parse_gib, parse_seconds
from common.refusals import Refusal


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
    with pytest.raises(Refusal, match=r"like 90s|from 1s to 8h"):
        seconds(value)


@pytest.mark.parametrize("value", [20, "20", "20G", "20GiB", "20 gb"])
def test_disks(value):
    assert parse_gib(value, least=5, most=64) == 20


@pytest.mark.parametrize("value", [4, "65", "20M", "20.5", "twenty"])
def test_other_disks_are_refused(value):
    with pytest.raises(Refusal, match="from 5 to 64"):
        parse_gib(value, least=5, most=64)
