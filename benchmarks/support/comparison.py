"""Measures Sandglass and a baseline in turns, and reports the ratio."""

import math
import statistics
import time
from collections.abc import Callable
from dataclasses import dataclass

# Takes one sample.
Probe = Callable[[], float]


def timed(action: Callable[[], object]) -> float:
    began = time.perf_counter()
    action()
    return time.perf_counter() - began


def p95(samples: list[float]) -> float:
    return sorted(samples)[math.ceil(len(samples) * 0.95) - 1]


@dataclass(frozen=True)
class Comparison:
    measure: str
    baseline: str
    # The highest ratio that meets the target. None where the figure only explains another.
    target: float | None
    ours: list[float]
    theirs: list[float]
    unit: str = "s"
    statistic: Callable[[list[float]], float] = statistics.median

    @property
    def ratio(self) -> float:
        return self.statistic(self.ours) / self.statistic(self.theirs)

    @property
    def is_met(self) -> bool | None:
        return None if self.target is None else self.ratio <= self.target

    def as_json(self) -> dict[str, object]:
        sides = {"ours": self.ours, "theirs": self.theirs}
        figures = {
            side: {"median": statistics.median(s), "p95": p95(s), "samples": len(s)}
            for side, s in sides.items()
        }
        verdict = {"ratio": self.ratio, "target": self.target, "met": self.is_met}
        return {"measure": self.measure, "peer": self.baseline, "unit": self.unit, **figures, **verdict}

    def __str__(self) -> str:
        verdict = f", target {self.target:g}: {'met' if self.is_met else 'MISSED'}" if self.target else ""
        return (
            f"{self.measure}: {self._describe(self.ours)}\n"
            f"  {self.baseline}: {self._describe(self.theirs)}\n"
            f"  ratio {self.ratio:.3f}{verdict}"
        )

    def _describe(self, samples: list[float]) -> str:
        scale, unit = (1000, "ms") if self.unit == "s" else (1, self.unit)
        return (
            f"median {statistics.median(samples) * scale:,.1f} {unit}, p95 {p95(samples) * scale:,.1f} {unit}"
        )


def interleave(ours: Probe, theirs: Probe, rounds: int) -> tuple[list[float], list[float]]:
    """Samples both sides in turns. A first sample of Sandglass warms caches and connections, and is not counted."""
    ours()
    pairs = [(ours(), theirs()) for _ in range(rounds)]
    return [pair[0] for pair in pairs], [pair[1] for pair in pairs]
