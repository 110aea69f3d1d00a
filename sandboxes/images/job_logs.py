"""A job's log, which is a file beside the blobs."""

import codecs
from pathlib import Path
from typing import NamedTuple
from uuid import UUID

from sandboxes.images.blobs import folder_for

MAX_BYTES = 16 * 2**20
PAGE_BYTES = 256 * 1024

_CUT = f"\n[The log has reached {MAX_BYTES // 2**20} MiB, and ends here. The work goes on.]\n".encode()


class Excerpt(NamedTuple):
    text: str
    start: int
    end: int
    has_more: bool


def log_path(job_id: UUID) -> Path:
    return folder_for("logs") / f"{job_id}.log"


def append(job_id: UUID, data: bytes) -> None:
    with log_path(job_id).open("ab") as file:
        if (room := MAX_BYTES - file.tell()) > 0:
            file.write(data if len(data) < room else data[:room] + _CUT)


def read(job_id: UUID, offset: int) -> Excerpt:
    """Returns a page of the log, which ends with a whole character. A negative offset counts back from the end."""
    try:
        with log_path(job_id).open("rb") as file:
            size = file.seek(0, 2)
            file.seek(start := min(offset, size) if offset >= 0 else max(size + offset, 0))
            data = file.read(PAGE_BYTES)
    except FileNotFoundError:
        return Excerpt("", 0, 0, has_more=False)
    decoder = codecs.getincrementaldecoder("utf-8")(errors="replace")
    text = decoder.decode(data)
    return Excerpt(text, start, start + len(data) - len(decoder.getstate()[0]), start + len(data) < size)
