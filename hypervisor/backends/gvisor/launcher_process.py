"""Lays out one sandbox's mounts, and then becomes `runsc`.

It runs as a script, first in new mount and process namespaces, so all that it mounts goes when the
sandbox does. Its one argument is a JSON plan.
"""

import ctypes
import fcntl
import json
import os
import struct
import sys

_CLONE_NEWNET, _CLONE_NEWUSER = 0x40000000, 0x10000000
_MS_READ_ONLY, _MS_NOSUID, _MS_NODEV, _MS_NOATIME, _MS_BIND = 1, 2, 4, 1024, 4096
_HARMLESS = _MS_NOSUID | _MS_NODEV
_OPEN_TREE, _MOVE_MOUNT, _MOUNT_SETATTR = 428, 429, 442
_AT_FDCWD, _AT_EMPTY_PATH, _OPEN_TREE_CLONE, _MOVE_FROM_DESCRIPTOR = -100, 0x1000, 1, 4
_ATTRIBUTE_READ_ONLY, _ATTRIBUTE_IDMAP = 1, 0x100000
_LOOP_CTL_GET_FREE, _LOOP_CONFIGURE, _LOOP_AUTOCLEAR = 0x4C82, 0x4C0A, 4
_PR_SET_SECUREBITS, _NO_SETUID_FIXUP = 28, 4

_libc = ctypes.CDLL(None, use_errno=True)


def check(result: int, what: str) -> int:
    if result < 0:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()), what)
    return result


def syscall(number: int, *arguments: int | bytes) -> int:
    values = (ctypes.c_long(each) if isinstance(each, int) else each for each in (number, *arguments))
    return check(_libc.syscall(*values), f"system call {number}")


def mount(source: str, target: str, kind: str = "", flags: int = 0, options: str = "") -> None:
    if not os.path.exists(target):
        os.mkdir(target)
    check(
        _libc.mount(source.encode(), target.encode(), kind.encode(), ctypes.c_ulong(flags), options.encode()),
        target,
    )


def write(path: str, text: str) -> None:
    with open(path, "w") as file:
        file.write(text)


def user_namespace(first_uid: int, count: int) -> int:
    """One in which root is `first_uid`. It only gives mounts their mapping; runsc makes its own like it."""
    (ready, tell_ready), (done, tell_done) = os.pipe(), os.pipe()
    if (child := os.fork()) == 0:
        _libc.unshare(_CLONE_NEWUSER)
        os.write(tell_ready, b".")
        os.read(done, 1)
        os._exit(0)

    os.read(ready, 1)
    for name in ("uid_map", "gid_map"):
        write(f"/proc/{child}/{name}", f"0 {first_uid} {count}")
    namespace = os.open(f"/proc/{child}/ns/user", os.O_RDONLY)
    os.write(tell_done, b".")
    os.waitpid(child, 0)
    return namespace


def detached_copy(path: str, *, read_only: bool, owners: int | None = None) -> int:
    """With `owners`, files that are root's on disk appear as that namespace's root's."""
    tree = syscall(_OPEN_TREE, _AT_FDCWD, os.fsencode(path), _OPEN_TREE_CLONE | os.O_CLOEXEC)
    attributes = _HARMLESS | (_ATTRIBUTE_READ_ONLY if read_only else 0) | (_ATTRIBUTE_IDMAP if owners else 0)
    syscall(_MOUNT_SETATTR, tree, b"", _AT_EMPTY_PATH, struct.pack("4Q", attributes, 0, 0, owners or 0), 32)
    return tree


def attach(tree: int, target: str) -> None:
    os.makedirs(target, exist_ok=True)
    syscall(_MOVE_MOUNT, tree, b"", _AT_FDCWD, target.encode(), _MOVE_FROM_DESCRIPTOR)


def loop_device(file: int) -> str:
    """The device keeps the file's lock until its last mount has gone, so no disk is ever mounted twice."""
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
            # Another sandbox took it first.
            if error.errno != 16:
                raise


def lay_out(plan: dict) -> None:
    owners = user_namespace(plan["first_uid"], plan["uid_count"]) if plan["first_uid"] else None
    image = detached_copy(plan["image"], read_only=True, owners=owners)
    agent = detached_copy(plan["agent"], read_only=True)
    device = loop_device(os.open(plan["disk"], os.O_RDWR))

    # The sandbox's user may not pass through the data directory, so everything is moved here.
    mount("tmpfs", "/run", "tmpfs", _HARMLESS, "mode=755,size=4m")
    write("/run/empty", "")
    attach(image, "/run/image")
    attach(agent, "/run/agent")
    mount(device, "/run/disk", "ext4", _HARMLESS | _MS_NOATIME, "discard")
    if not os.path.exists("/run/disk/tmp"):
        os.mkdir("/run/disk/tmp")
    os.chmod("/run/disk/tmp", 0o1777)
    attach(detached_copy("/run/disk", read_only=False, owners=owners), "/run/disk")
    mount_root(plan["first_uid"])

    for slot, (device, read_only) in enumerate(plan["drives"]):
        target, flags = f"/run/drive{slot}", _HARMLESS | _MS_NOATIME | (_MS_READ_ONLY if read_only else 0)
        mount(device, target, "ext4", flags, "discard,no_prefetch_block_bitmaps")
        attach(detached_copy(target, read_only=read_only, owners=owners), target)


def mount_root(owner: int) -> None:
    """Overlayfs writes as whoever mounted it, who must be someone that the layers' mapping knows."""
    os.mkdir("/run/root")
    _libc.prctl(_PR_SET_SECUREBITS, _NO_SETUID_FIXUP, 0, 0, 0)
    _libc.setfsuid(owner), _libc.setfsgid(owner)
    layers = "lowerdir=/run/image,upperdir=/run/disk/upper,workdir=/run/disk/work,index=off,metacopy=off"
    mount("overlay", "/run/root", "overlay", _HARMLESS | _MS_NOATIME, f"{layers},redirect_dir=on")
    _libc.setfsuid(0), _libc.setfsgid(0)
    _libc.prctl(_PR_SET_SECUREBITS, 0, 0, 0, 0)


def mislead_runsc(memory_mib: int) -> None:
    # The kernel lets a user namespace mount /proc only where one mount of it is wholly uncovered.
    mount("proc", "/run/proc", "proc")
    # It gives the guest as much memory as it believes the host to have.
    write("/run/meminfo", f"MemTotal: {memory_mib * 1024} kB\n")
    mount("/run/meminfo", "/proc/meminfo", flags=_MS_BIND)
    # It takes a namespace that has these files for the host's own, which newer kernels make wrong.
    mount("tmpfs", "/proc/sys/net/core", "tmpfs", _HARMLESS, "size=4k")


def main() -> None:
    plan = json.loads(sys.argv[1])
    os.umask(0o022)
    runsc = os.open(plan["runsc"], os.O_RDONLY)
    check(_libc.setns(plan["network"], _CLONE_NEWNET), "the network namespace")
    os.close(plan["network"])
    os.sched_setaffinity(0, plan["cores"])

    lay_out(plan)
    mislead_runsc(plan["memory_mib"])
    os.mkdir("/run/bundle")
    write("/run/bundle/config.json", json.dumps(plan["config"]))
    os.chdir("/run/bundle")
    os.execve(runsc, ["runsc", *plan["arguments"]], {})


if __name__ == "__main__":
    try:
        main()
    except OSError as error:
        sys.exit(f"Could not prepare the sandbox: {error}")
