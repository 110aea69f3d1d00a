"""Which kinds of new sandbox a host has lately been asked for, and so which are worth booting in advance."""

import time
from collections import Counter, deque
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import NamedTuple

from hypervisor.backends.base import MachineSize
from hypervisor.protocol.messages import NetworkPolicy
from hypervisor.storage.store import Origin

WINDOW_SECONDS = 1800
MAX_KINDS = 1000
# What a machine is taken to need until one of its kind has been measured.
GUESSED_MIB = 128


class Kind(NamedTuple):
    origin: Origin
    # None stands for a disk without a machine.
    size: MachineSize | None


@dataclass
class _History:
    policy: NetworkPolicy
    creates: deque[float] = field(default_factory=lambda: deque(maxlen=1000))
    memory_mib: int = 0


class Demand:
    def __init__(self) -> None:
        self._histories: dict[Kind, _History] = {}

    def note_create(self, kind: Kind, policy: NetworkPolicy) -> None:
        history = self._histories.pop(kind, None) or _History(policy)
        history.policy = policy
        history.creates.append(time.monotonic())
        self._histories[kind] = history
        if len(self._histories) > MAX_KINDS:
            del self._histories[next(iter(self._histories))]

    def note_memory(self, kind: Kind, memory_mib: int) -> None:
        """Keeps the largest figure, so that the pool settles instead of swinging about its budget."""
        if history := self._histories.get(kind):
            history.memory_mib = max(history.memory_mib, memory_mib)

    def policy_of(self, kind: Kind) -> NetworkPolicy:
        return self._histories[kind].policy if kind in self._histories else NetworkPolicy()

    def forget(self, is_gone: Callable[[Origin], bool]) -> None:
        self._histories = {kind: each for kind, each in self._histories.items() if not is_gone(kind.origin)}

    def wanted(self, *, most_of_a_kind: int, memory_mib: int) -> Counter[Kind]:
        """Each create after the first earns its kind a machine. The busiest kinds get theirs first, one at a time."""
        oldest = time.monotonic() - WINDOW_SECONDS
        counts = Counter(
            {kind: sum(at > oldest for at in each.creates) for kind, each in self._histories.items()}
        )
        wanted = Counter[Kind]()
        for turn in range(1, min(most_of_a_kind + 1, max(counts.values(), default=0))):
            for kind, count in counts.most_common():
                cost = self._histories[kind].memory_mib or GUESSED_MIB
                if count > turn and cost <= memory_mib:
                    wanted[kind] += 1
                    memory_mib -= cost
        return wanted
