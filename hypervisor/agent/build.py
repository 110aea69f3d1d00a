"""Carries out some steps of an image's build. The portal runs this as a program, and the agent never imports it.

The input is a JSON list of steps. Messages go to stderr, and each step's layer goes to stdout: a tar archive in
chunks that each begin with their length, and then an empty chunk.
"""

import io
import json
import sys
from typing import Any

from .build_copy import copy_files, make_workdir
from .build_layers import Snapshot, write_layer
from .build_run import run_command
from .errors import RequestError
from .layout import LAYER_CHUNK_HEADER

_CHUNK_BYTES = 256 * 1024


class _Chunks(io.RawIOBase):
    def writable(self) -> bool:
        return True

    def write(self, data: Any) -> int:
        sys.stdout.buffer.write(len(data).to_bytes(LAYER_CHUNK_HEADER))
        return sys.stdout.buffer.write(data)


def _carry_out(step: dict[str, Any], snapshot: Snapshot) -> tuple[set[str], set[str]]:
    """Returns the paths that the step has changed, and those that it has deleted."""
    if step["kind"] == "run":
        snapshot.begin()
        run_command(step)
        return snapshot.changes()
    snapshot.outdate()
    return copy_files(step) if step["kind"] == "copy" else make_workdir(step), set()


def main() -> None:
    steps, snapshot = json.load(sys.stdin), Snapshot()
    for step in steps:
        print(step["heading"], file=sys.stderr, flush=True)
        try:
            changed, deleted = _carry_out(step, snapshot)
            with io.BufferedWriter(_Chunks(), _CHUNK_BYTES) as output:
                if changed or deleted:
                    write_layer(output, changed, deleted, is_repeatable=step["kind"] != "run")
        except (RequestError, OSError) as error:
            about = f"{error.filename}: " if isinstance(error, OSError) and error.filename else ""
            sys.exit(f"\n{about}{getattr(error, 'strerror', None) or error}")
        sys.stdout.buffer.write(bytes(LAYER_CHUNK_HEADER))
        sys.stdout.buffer.flush()
