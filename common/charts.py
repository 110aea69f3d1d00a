"""A chart of stacked bars, which templates/parts/chart.html draws without a script."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

_MOST_TICKS = 4
_MOST_LABELS = 6


class Series(NamedTuple):
    name: str
    # The legend shows this figure after the name, and leads to the rows behind it.
    figure: str = ""
    link: str = ""
    # A remainder is drawn in grey.
    is_remainder: bool = False


class Bar(NamedTuple):
    # The short text under the axis, and the whole text in the tooltip.
    label: str
    title: str
    # One for each series.
    values: Sequence[float]
    link: str = ""


class Segment(NamedTuple):
    series: Series
    colour: str
    height: str
    text: str


class Column(NamedTuple):
    bar: Bar
    total: str
    segments: list[Segment]
    is_labelled: bool


@dataclass(frozen=True)
class Chart:
    # What is measured, in which unit.
    caption: str
    series: Sequence[Series]
    bars: Sequence[Bar]
    format: Callable[[float], str]
    # The axis reaches at least this far, and its ticks are at least `least_step` apart.
    reach: float = 0
    least_step: float = 1

    @cached_property
    def _axis(self) -> tuple[float, int]:
        """The step between ticks, which is 1, 2 or 5 times a power of ten, and the number of steps."""
        highest = max(self.reach, self.least_step, *(sum(bar.values) for bar in self.bars))
        least = max(highest / _MOST_TICKS, self.least_step)
        power = 10 ** math.floor(math.log10(least))
        step = next(factor * power for factor in (1, 2, 5, 10) if factor * power >= least)
        return step, math.ceil(highest / step)

    @property
    def ticks(self) -> list[str]:
        step, count = self._axis
        return [self.format(step * number) for number in range(count, -1, -1)]

    @property
    def legend(self) -> list[tuple[Series, str]]:
        return [(each, "rest" if each.is_remainder else str(n + 1)) for n, each in enumerate(self.series)]

    @property
    def columns(self) -> list[Column]:
        top, legend, every = math.prod(self._axis), self.legend, math.ceil(len(self.bars) / _MOST_LABELS)
        return [
            Column(
                bar,
                self.format(sum(bar.values)),
                [
                    Segment(series, colour, f"{value / top:.2%}", self.format(value))
                    for (series, colour), value in zip(legend, bar.values, strict=True)
                    if value
                ],
                is_labelled=number % every == 0,
            )
            for number, bar in enumerate(self.bars)
        ]
