"""Unpacks an image's layers, with no rights on the host and nothing in sight but the image's folder.

This script is run by path, as the first process in new namespaces. Its input is a JSON plan, and its output is
JSON too: the image's measures, or an `error`.
"""

import io
import json
import os
import resource
import signal
import sys
from typing import Any

if __name__ == "__main__":
    sys.path.append(__file__.rsplit("/", 3)[0])

from hypervisor.images.layers import LayerApplier, make_mount_points, measure
from hypervisor.protocol.archives import Archive, ArchiveError, TooLarge
from hypervisor.system import mounts
from hypervisor.system.jail_process import lay_out

# These ids are just below those of gVisor's sandboxes.
FIRST_UID, UID_COUNT = 0x3FFF_0000, 65536
MAX_MEMORY_BYTES = 2 * 2**30
# A layer may unpack to this many times its size, or to the floor if that is more.
MAX_EXPANSION, EXPANSION_FLOOR_BYTES = 200, 2**30

_PR_SET_PDEATHSIG, _PR_SET_NO_NEW_PRIVS = 1, 38


def confine(plan: dict[str, Any]) -> None:
    owners = mounts.user_namespace(FIRST_UID, UID_COUNT)
    places = {"mapped": {"/tree": plan["tree"]}, "readable": {"/usr": "/usr"}}
    if plan["block_file"]:
        places["mapped"]["/tree.ext4"] = plan["block_file"]
    lay_out(places, owners)

    mounts.check(mounts.libc.setns(owners, mounts.CLONE_NEWUSER), "the user namespace")
    os.setgroups([])
    os.setgid(0)
    os.setuid(0)
    # Changing user clears the parent-death signal.
    mounts.libc.prctl(_PR_SET_PDEATHSIG, signal.SIGKILL, 0, 0, 0)
    mounts.libc.prctl(_PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0)
    resource.setrlimit(resource.RLIMIT_AS, (MAX_MEMORY_BYTES, MAX_MEMORY_BYTES))
    # An import from here on would run the image's code.
    sys.meta_path.clear()


def unpack(plan: dict[str, Any], blobs: list[io.BufferedReader]) -> dict[str, int]:
    bytes_left, files_left = plan["max_bytes"], plan["max_files"]
    for layer, blob in zip(plan["layers"], blobs, strict=True):
        expanded = max(layer["size"] * MAX_EXPANSION, EXPANSION_FLOOR_BYTES)
        archive = Archive(blob, most_bytes=min(bytes_left, expanded), most_files=files_left)
        try:
            LayerApplier(archive).apply()
            if archive.digest != layer["diff_id"]:
                raise ArchiveError(f"unpacks to {archive.digest}, and its image expects {layer['diff_id']}")
        except TooLarge as error:
            if expanded >= bytes_left:
                raise ArchiveError(plan["too_large"]) from None
            cause = f"{error}, which is over {MAX_EXPANSION} times its size, as in a decompression bomb"
            raise ArchiveError(f"The layer {layer['digest'][:19]} {cause}.") from None
        except ArchiveError as error:
            raise ArchiveError(f"The layer {layer['digest'][:19]} {error}.") from None
        bytes_left, files_left = bytes_left - archive.size_bytes, files_left - archive.files
    make_mount_points()
    return measure()


def pack(measures: dict[str, int]) -> None:
    """Becomes mke2fs. Unused blocks stay holes, so the margins cost nothing."""
    inodes = measures["files"] + 1024
    size_mib = int((measures["blocks"] * 4096 * 1.2 + inodes * 4096) / 2**20) + 64
    options = ["-q", "-F", "-t", "ext4", "-b", "4096", "-O", "^has_journal", "-m", "0", "-N", str(inodes)]
    os.dup2(2, 1)
    os.execve(
        "/usr/sbin/mke2fs",
        ["mke2fs", *options, "-d", "/tree", "/tree.ext4", f"{size_mib}M"],
        {"EXT2FS_NO_MTAB_OK": "1"},
    )


def main() -> None:
    plan = json.load(sys.stdin)
    blobs = [open(path, "rb") for path in plan["blobs"]]  # noqa: SIM115
    os.umask(0o022)
    confine(plan)

    jail = os.open("/", os.O_DIRECTORY)
    # Links in the image now lead where they will in a sandbox.
    os.chroot("/tree")
    os.chdir("/")
    try:
        measures = unpack(plan, blobs)
    except (ArchiveError, MemoryError) as error:
        print(json.dumps({"error": str(error) or "Its layers take too much memory to unpack."}))
        return

    print(json.dumps(measures), flush=True)
    if plan["block_file"]:
        os.fchdir(jail)
        os.chroot(".")
        pack(measures)


if __name__ == "__main__":
    try:
        main()
    except OSError as error:
        sys.exit(str(error))
