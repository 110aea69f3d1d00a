"""Sets up one sandbox's mounts for `runsc`.

This runs in the first process of new mount and PID namespaces, so its mounts disappear with the sandbox. The spawner
imports this module, and every watchdog has a share of the spawner's memory, so keep its imports few.
"""

import fcntl
import json
import os
import struct
import sys

from hypervisor.system.mounts import (
    MS_BIND,
    MS_NOATIME,
    MS_READ_ONLY,
    NOSUID_NODEV,
    attach,
    check,
    detached_copy,
    libc,
    map_owners,
    mount,
    user_namespace,
)

_CLONE_NEWNET = 0x40000000
_LOOP_CTL_GET_FREE, _LOOP_CONFIGURE, _LOOP_AUTOCLEAR = 0x4C82, 0x4C0A, 4
_PR_SET_SECUREBITS, _NO_SETUID_FIXUP = 28, 4
_RUNSC = "/run/gvisor/runsc"


def write(path: str, text: str) -> None:
    with open(path, "w") as file:
        file.write(text)


def mapped_copy(path: str, *, read_only: bool, owners: int) -> int:
    tree = detached_copy(path, read_only=read_only)
    try:
        map_owners(tree, owners)
    except OSError as error:
        sys.exit(
            f"A sandbox needs a user of its own, and the owners in {path} cannot be mapped to it ({error.strerror}). "
            "That takes Linux 5.19 or later, and SANDGLASS_IMAGES on ext4, XFS or Btrfs."
        )
    return tree


def runsc_files(runsc: str) -> dict[str, int]:
    """Returns mounts of runsc and of its helper folder, whose programs newer versions run as the sandbox's user."""
    runsc = os.path.realpath(runsc)
    trees = {_RUNSC: detached_copy(runsc, read_only=True)}
    if os.path.isdir(sidecars := f"{os.path.dirname(runsc)}/gvisor-bin"):
        trees[f"{os.path.dirname(_RUNSC)}/gvisor-bin"] = detached_copy(sidecars, read_only=True)
    return trees


def loop_device(file: int) -> str:
    """Attaches the file to a loop device. The device holds a lock until it is unmounted, to prevent a second mount."""
    fcntl.flock(file, fcntl.LOCK_EX)
    control = os.open("/dev/loop-control", os.O_RDWR)
    while True:
        path = f"/dev/loop{fcntl.ioctl(control, _LOOP_CTL_GET_FREE)}"
        try:
            fcntl.ioctl(
                os.open(path, os.O_RDWR), _LOOP_CONFIGURE, struct.pack("II52xI240x", file, 0, _LOOP_AUTOCLEAR)
            )
            return path
        except OSError as error:
            # EBUSY: another sandbox took this device first.
            if error.errno != 16:
                raise


def lay_out(plan: dict) -> None:
    owners = user_namespace(plan["first_uid"], plan["uid_count"])
    trees = {
        target: mapped_copy(tree, read_only=True, owners=owners) for target, tree in plan["trees"].items()
    }
    agent = detached_copy(plan["agent"], read_only=True)
    programs = runsc_files(plan["runsc"])
    if plan["saved"]:
        trees["/run/saved"] = detached_copy(plan["saved"], read_only=True)
    device = loop_device(os.open(plan["disk"], os.O_RDWR))

    # The sandbox's user has no access to the data directory, so everything that it needs is mounted under /run.
    mount("tmpfs", "/run", "tmpfs", NOSUID_NODEV, "mode=755,size=4m")
    write("/run/empty", "")
    attach(agent, "/run/agent")
    for target, tree in (trees | programs).items():
        attach(tree, target)
    # gVisor hides a failed write from its guest, so the disk turns read-only before the guest can build on that write.
    # The inode tables that a disk gains by growing are holes, and zeroing them would only take space.
    options = "discard,data_err=abort,noinit_itable"
    mount(device, "/run/disk", "ext4", NOSUID_NODEV | MS_NOATIME, options)
    if not os.path.exists("/run/disk/tmp"):
        os.mkdir("/run/disk/tmp")
    os.chmod("/run/disk/tmp", 0o1777)
    attach(mapped_copy("/run/disk", read_only=False, owners=owners), "/run/disk")
    mount_root(plan["first_uid"], plan["lower"], plan["redirect_dir"], plan["mount_points"])

    for slot, (device, read_only) in enumerate(plan["drives"]):
        target, flags = f"/run/drive{slot}", NOSUID_NODEV | MS_NOATIME | (MS_READ_ONLY if read_only else 0)
        mount(device, target, "ext4", flags, f"{options},no_prefetch_block_bitmaps")
        attach(mapped_copy(target, read_only=read_only, owners=owners), target)


def mount_root(owner: int, lower: str, redirect_dir: str, mount_points: list[str]) -> None:
    """Mounts the root file system as `owner`.

    Overlayfs writes as the user who mounted it, who must be in the id map.
    """
    os.mkdir("/run/root")
    libc.prctl(_PR_SET_SECUREBITS, _NO_SETUID_FIXUP, 0, 0, 0)
    libc.setfsuid(owner), libc.setfsgid(owner)
    layers = f"lowerdir={lower},upperdir=/run/disk/upper,workdir=/run/disk/work,index=off,metacopy=off"
    mount(
        "overlay", "/run/root", "overlay", NOSUID_NODEV | MS_NOATIME, f"{layers},redirect_dir={redirect_dir}"
    )
    for name in mount_points:
        if not os.path.lexists(f"/run/root/{name}"):
            os.mkdir(f"/run/root/{name}")
    libc.setfsuid(0), libc.setfsgid(0)
    libc.prctl(_PR_SET_SECUREBITS, 0, 0, 0, 0)


def mask_proc_for_runsc(memory_mib: int) -> None:
    # The kernel lets a user namespace mount /proc only if an existing mount of /proc has nothing mounted over it.
    mount("proc", "/run/proc", "proc")
    # runsc gives the guest as much memory as /proc/meminfo says that the host has.
    write("/run/meminfo", f"MemTotal: {memory_mib * 1024} kB\n")
    mount("/run/meminfo", "/proc/meminfo", flags=MS_BIND)
    # runsc assumes that a network namespace with these files is the host's, which is wrong on newer kernels.
    mount("tmpfs", "/proc/sys/net/core", "tmpfs", NOSUID_NODEV, "size=4k")


def prepare(plan: dict) -> tuple[str, list[str]]:
    os.umask(0o022)
    check(libc.setns(plan["network"], _CLONE_NEWNET), "the network namespace")
    os.close(plan["network"])
    os.sched_setaffinity(0, plan["cores"])

    lay_out(plan)
    mask_proc_for_runsc(plan["memory_mib"])
    os.mkdir("/run/bundle")
    write("/run/bundle/config.json", json.dumps(plan["config"]))
    os.chdir("/run/bundle")
    return _RUNSC, ["runsc", *plan["arguments"]]
