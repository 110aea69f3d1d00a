"""Finds a process that still uses a deleted file on a disk, which keeps Debian's gVisor from saving the machine."""

import contextlib
import os
from collections.abc import Iterator

_DELETED = " (deleted)"
# These are in memory, and are saved with it.
_IN_MEMORY = ("/dev/", "/memfd:", "/SYSV", "/proc/", "/run/")


def find_user_of_deleted_file() -> dict[str, object] | None:
    for pid in filter(str.isdecimal, os.listdir("/proc")):
        with contextlib.suppress(OSError):
            for path in _paths_in_use(f"/proc/{pid}"):
                if path.startswith("/") and path.endswith(_DELETED) and not path.startswith(_IN_MEMORY):
                    with open(f"/proc/{pid}/comm", errors="replace") as name:
                        return {
                            "pid": int(pid),
                            "name": name.read().strip(),
                            "path": path.removesuffix(_DELETED),
                        }
    return None


def _paths_in_use(process: str) -> Iterator[str]:
    for link in ("exe", "cwd", *(f"fd/{number}" for number in os.listdir(f"{process}/fd"))):
        with contextlib.suppress(OSError):
            yield os.readlink(f"{process}/{link}")
    with open(f"{process}/maps", errors="replace") as maps:
        yield from (line.rstrip("\n").split(maxsplit=5)[-1] for line in maps)
