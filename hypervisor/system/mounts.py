"""The system calls with which launcher scripts set up mounts."""

import ctypes
import os
import struct

MS_READ_ONLY, MS_NOSUID, MS_NODEV, MS_REMOUNT, MS_NOATIME, MS_BIND = 1, 2, 4, 32, 1024, 4096
NOSUID_NODEV = MS_NOSUID | MS_NODEV

_PIVOT_ROOT, _OPEN_TREE, _MOVE_MOUNT, _MOUNT_SETATTR = 155, 428, 429, 442
_AT_FDCWD, _AT_EMPTY_PATH, _OPEN_TREE_CLONE, _MOVE_FROM_DESCRIPTOR = -100, 0x1000, 1, 4
_ATTRIBUTE_READ_ONLY, _ATTRIBUTE_IDMAP = 1, 0x100000
_MNT_DETACH = 2
CLONE_NEWUSER = 0x10000000

libc = ctypes.CDLL(None, use_errno=True)


def check(result: int, what: str) -> int:
    if result < 0:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()), what)
    return result


def mount(source: str, target: str, kind: str = "", flags: int = 0, options: str = "") -> None:
    if not os.path.exists(target):
        os.mkdir(target)
    check(
        libc.mount(source.encode(), target.encode(), kind.encode(), ctypes.c_ulong(flags), options.encode()),
        target,
    )


def detached_copy(path: str, *, read_only: bool, is_device: bool = False) -> int:
    """Returns a bind mount of the file or folder, which has no mount point until `attach`."""
    tree = _syscall(path, _OPEN_TREE, _AT_FDCWD, os.fsencode(path), _OPEN_TREE_CLONE | os.O_CLOEXEC)
    attributes = (MS_NOSUID if is_device else NOSUID_NODEV) | (_ATTRIBUTE_READ_ONLY if read_only else 0)
    _set_attributes(path, tree, attributes)
    return tree


def user_namespace(first_uid: int, count: int) -> int:
    """Returns a user namespace whose root is `first_uid`, for id-mapped mounts."""
    (ready, tell_ready), (done, tell_done) = os.pipe(), os.pipe()
    if (child := os.fork()) == 0:
        libc.unshare(CLONE_NEWUSER)
        os.write(tell_ready, b".")
        os.read(done, 1)
        os._exit(0)

    os.read(ready, 1)
    for name in ("uid_map", "gid_map"):
        with open(f"/proc/{child}/{name}", "w") as file:
            file.write(f"0 {first_uid} {count}")
    namespace = os.open(f"/proc/{child}/ns/user", os.O_RDONLY)
    os.write(tell_done, b".")
    os.waitpid(child, 0)
    return namespace


def map_owners(tree: int, user_namespace: int) -> None:
    """Maps owners, so that files owned by root on disk appear to be owned by the user namespace's root."""
    _set_attributes("an id-mapped mount", tree, _ATTRIBUTE_IDMAP, user_namespace)


def attach(tree: int, target: str) -> None:
    if os.path.isdir(tree):
        os.makedirs(target, exist_ok=True)
    else:
        os.makedirs(os.path.dirname(target), exist_ok=True)
        os.mknod(target)
    _syscall(target, _MOVE_MOUNT, tree, b"", _AT_FDCWD, target.encode(), _MOVE_FROM_DESCRIPTOR)


def enter_root(directory: str) -> None:
    """Makes `directory` the root of this mount namespace, and unmounts the host's root."""
    os.chdir(directory)
    _syscall(directory, _PIVOT_ROOT, b".", b".")
    check(libc.umount2(b".", _MNT_DETACH), directory)
    os.chdir("/")


def _set_attributes(what: str, tree: int, attributes: int, user_namespace: int = 0) -> None:
    packed = struct.pack("4Q", attributes, 0, 0, user_namespace)
    _syscall(what, _MOUNT_SETATTR, tree, b"", _AT_EMPTY_PATH, packed, len(packed))


def _syscall(what: str, number: int, *arguments: int | bytes) -> int:
    values = (ctypes.c_long(each) if isinstance(each, int) else each for each in (number, *arguments))
    return check(libc.syscall(*values), what)
