"""Which kinds of sandbox get warm machines."""

import time
from types import SimpleNamespace

from hypervisor.protocol.messages import NetworkPolicy
from hypervisor.runs.demand import WINDOW_SECONDS, Demand


def test_the_busiest_kinds_come_first_within_the_budget_until_demand_ends(monkeypatch):
    demand = Demand()
    for kind, creates in {"once": 1, "twice": 2, "busy": 9, "large": 20}.items():
        for _ in range(creates):
            demand.note_create(kind, NetworkPolicy())
        demand.note_memory(kind, 5000 if kind == "large" else 100)

    assert demand.wanted(most_of_a_kind=4, memory_mib=1000) == {"busy": 4, "twice": 1}
    assert demand.wanted(most_of_a_kind=4, memory_mib=300) == {"busy": 2, "twice": 1}
    later = time.monotonic() + WINDOW_SECONDS
    monkeypatch.setattr("hypervisor.runs.demand.time", SimpleNamespace(monotonic=lambda: later))
    assert not demand.wanted(most_of_a_kind=4, memory_mib=1000)
