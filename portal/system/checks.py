"""Checks that a machine can run an installation. Each check returns its finding, or raises a `Problem`."""

import os
import platform
import shutil
import sys
from collections.abc import Callable
from functools import partial

from hypervisor.system.records import read_record
from portal.installation import FORMAT, Installation, Problem
from portal.system.programs import missing_packages

NEEDED_GIB = 1
# A Unix socket's path is limited to 107 bytes, and PostgreSQL's socket adds 18 to the data directory's path.
MAX_PATH_BYTES = 88


def check_platform(installation: Installation) -> str:
    if sys.platform != "linux" or platform.machine() != "x86_64":
        raise Problem(
            f"The server needs Linux on x86-64, and this is {sys.platform} on {platform.machine()}."
        )
    return f"Linux {platform.release()} on x86-64"


def check_programs(installation: Installation, *, with_stores: bool = True) -> str:
    if missing := " ".join(missing_packages(with_stores=with_stores)):
        raise Problem(f"Some programs are missing. Install them with: sudo apt-get install {missing}")
    return "All required programs are installed"


def check_data_directory(installation: Installation) -> str:
    path = installation.path
    if len(os.fsencode(path)) > MAX_PATH_BYTES or set(str(path)) & set(',"%?#\n'):
        raise Problem(
            f"{path} cannot hold Unix sockets. Choose a --data path of at most {MAX_PATH_BYTES} bytes, "
            'without , " % ? or #.'
        )

    existing = next(folder for folder in (path, *path.parents) if os.path.exists(folder))
    if not existing.is_dir() or not os.access(existing, os.W_OK | os.X_OK):
        raise Problem(
            f"{existing} is not a folder that you can write to. Choose another --data, or use sudo."
        )

    if existing == path and (marker := read_record(installation.marker)):
        if marker["format"] > FORMAT:
            raise Problem(f"{path} was written by a newer Sandglass. Upgrade this one.")
        if marker["uid"] != os.geteuid():
            raise Problem(
                f"{path} was set up by the user with id {marker['uid']}. Run Sandglass as that user."
            )
    if os.path.exists(installation.unfinished_restore):
        raise Problem(f"A restore into {path} did not finish. Delete that folder, and restore again.")
    return f"The data directory is {path}"


def check_disk_space(installation: Installation) -> str:
    existing = next(
        folder for folder in (installation.path, *installation.path.parents) if os.path.exists(folder)
    )
    free_gib = shutil.disk_usage(existing).free / 2**30
    if free_gib < NEEDED_GIB:
        raise Problem(
            f"The disk of {installation.path} has {free_gib:.1f} GiB free, and Sandglass needs "
            f"{NEEDED_GIB} GiB "
            "to start. Free some space, or choose another --data."
        )
    return f"{free_gib:,.0f} GiB of disk is free"


BEFORE_UP = [check_platform, check_programs, check_data_directory, check_disk_space]
BEFORE_HOST: list[Callable[[Installation], str]] = [
    check_platform,
    partial(check_programs, with_stores=False),
    check_data_directory,
    check_disk_space,
]
