"""A sandbox's resource use over time, measured from outside the guest and stored beside its disk."""

import statistics
import struct
import time
from pathlib import Path
from typing import NamedTuple

from hypervisor.protocol.messages import Sample

SAMPLE_SECONDS = 5
# Two files are rotated, so between one and two days of running time are kept.
SAMPLES_PER_FILE = 86400 // SAMPLE_SECONDS
MAX_POINTS = 240

_NEWER, _OLDER = "metrics-v1", "metrics-v1.older"
_RECORD = struct.Struct(">6d")


class Reading(NamedTuple):
    """One measurement of a run. Processor time and traffic are totals since the run began."""

    monotonic: float
    cpu_seconds: float
    memory_bytes: int
    disk_bytes: int
    received_bytes: int
    sent_bytes: int

    def traffic_since(self, before: "Reading") -> tuple[float, float]:
        """Returns the bytes received and sent each second."""
        seconds = self.monotonic - before.monotonic
        return (self.received_bytes - before.received_bytes) / seconds, (
            self.sent_bytes - before.sent_bytes
        ) / seconds


def record(directory: Path, before: Reading, now: Reading) -> None:
    cores = (now.cpu_seconds - before.cpu_seconds) / (now.monotonic - before.monotonic)

    with (directory / _NEWER).open("ab") as file:
        # A full disk may have left half a record.
        count = file.tell() // _RECORD.size
        file.truncate(count * _RECORD.size)
        file.write(
            _RECORD.pack(time.time(), cores, now.memory_bytes, now.disk_bytes, *now.traffic_since(before))
        )
    if count >= SAMPLES_PER_FILE:
        (directory / _NEWER).replace(directory / _OLDER)


def read(directory: Path, *, seconds: float) -> list[Sample]:
    """Returns the samples of the last `seconds`, oldest first, averaged down to what a chart can show."""
    now, step = time.time(), max(seconds / MAX_POINTS, SAMPLE_SECONDS / 2)
    buckets: dict[int, list[tuple[float, ...]]] = {}
    for path in filter(Path.exists, (directory / _OLDER, directory / _NEWER)):
        content = path.read_bytes()
        for at, *values in _RECORD.iter_unpack(content[: len(content) // _RECORD.size * _RECORD.size]):
            if at >= now - seconds:
                buckets.setdefault(int(at // step), []).append((now - at, *values))

    means = (map(statistics.fmean, zip(*rows, strict=True)) for rows in buckets.values())
    return [Sample(**dict(zip(Sample.model_fields, values, strict=True))) for values in means]
