"""Turns a watchdog's child into a machine: the first process of its own namespaces, which dies with the watchdog."""

import fcntl
import os
import sys

from hypervisor.system import mounts

_CLONE_NEWPID, _CLONE_NEWNS = 0x20000000, 0x20000
_MS_NOEXEC, _MS_RECURSIVELY_PRIVATE = 8, 0x4000 | 0x40000
_PR_SET_PDEATHSIG, _SIGKILL = 1, 9


def fork_machine(
    launcher: dict, streams: dict[int, int], inherited: dict[int, int], cgroup_join_files: list[str]
) -> int:
    """Returns the child's id. The caller stays outside the cgroup, where the limits cannot starve it.

    `streams` and `inherited` map the numbers that the machine expects to the caller's descriptors. The launcher's
    module has a function `prepare`, which takes its plan and returns the program to execute, with its arguments.
    """
    mounts.check(mounts.libc.unshare(_CLONE_NEWPID), "a PID namespace")
    if pid := os.fork():
        return pid

    try:
        _die_with_parent()
        _renumber(streams | inherited)
        for path in cgroup_join_files:
            with open(path, "w") as join_file:
                join_file.write("0")
        _enter_namespaces(launcher["namespaces"])
        program, argv = sys.modules[launcher["module"]].prepare(launcher["plan"])
        # A launcher that has changed its user, if only for a moment, has cleared the signal.
        _die_with_parent()
        os.execve(program, argv, {})
    except SystemExit as refusal:
        os.write(2, str(refusal).encode())
    except Exception as error:
        os.write(2, f"Could not prepare the sandbox: {error}".encode())
    finally:
        os._exit(1)


def _die_with_parent() -> None:
    mounts.libc.prctl(_PR_SET_PDEATHSIG, _SIGKILL, 0, 0, 0)


def _renumber(wanted: dict[int, int]) -> None:
    """Moves all of them out of the way first, since one's new number may be another's old one."""
    moved = {
        number: fcntl.fcntl(now, fcntl.F_DUPFD_CLOEXEC, max(wanted) + 1) for number, now in wanted.items()
    }
    for number, descriptor in moved.items():
        os.dup2(descriptor, number)


def _enter_namespaces(others: int) -> None:
    mounts.check(mounts.libc.unshare(_CLONE_NEWNS | others), "the machine's namespaces")
    mounts.mount("none", "/", flags=_MS_RECURSIVELY_PRIVATE)
    mounts.mount("proc", "/proc", "proc", mounts.NOSUID_NODEV | _MS_NOEXEC)
