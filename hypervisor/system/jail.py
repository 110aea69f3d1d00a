"""The jail that QEMU runs in, as do the programs that read a guest's disk.

The jail does not use bubblewrap, because AppArmor may deny bubblewrap's children the capabilities that they
need to change user.
"""

import json
import secrets
import sys
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from hypervisor.system import jail_process
from hypervisor.system.programs import CONTAINED

# A jail's user ids are far above any account's, and below the ids that some programs treat as negative.
_FIRST_UID = 0x7000_0000
_UID_COUNT = 0x0100_0000

# CLONE_NEWIPC, CLONE_NEWUTS and CLONE_NEWNET.
NAMESPACES = 0x0800_0000 | 0x0400_0000 | 0x4000_0000

_DEVICES = ["/dev/null", "/dev/zero", "/dev/random", "/dev/urandom"]
_KVM = "/dev/kvm"


def new_uid() -> int:
    return _FIRST_UID + secrets.randbelow(_UID_COUNT)


@dataclass(frozen=True)
class Jail:
    """Private namespaces and a private user, in which a program sees only a runtime and, under /vm, the given files."""

    runtime: Path
    uid: int
    readable: dict[str, Path]
    writable: dict[str, Path]
    kvm: bool = False

    def wrap(self, argv: list[str]) -> list[str]:
        plan = json.dumps(self.plan(argv), default=str)
        return [
            *CONTAINED,
            "--ipc",
            "--uts",
            "--net",
            sys.executable,
            "-I",
            "-S",
            jail_process.__file__,
            plan,
        ]

    def plan(self, argv: list[str]) -> dict[str, Any]:
        """For `jail_process`, which also needs the `NAMESPACES`."""
        files = {
            "readable": {"/usr": self.runtime / "usr"} | _under_vm(self.readable),
            "writable": _under_vm(self.writable),
            "devices": {path: path for path in [*_DEVICES, *([_KVM] if self.kvm else [])]},
        }
        groups = f"--groups={Path(_KVM).stat().st_gid}" if self.kvm else "--clear-groups"
        as_its_user = [
            *("/usr/bin/setpriv", f"--reuid={self.uid}", f"--regid={self.uid}", groups, "--no-new-privs"),
            # Changing user clears the parent-death signal, so it is set again.
            *("--inh-caps=-all", "--bounding-set=-all", "--pdeathsig=KILL"),
        ]
        return {"files": files, "argv": [*as_its_user, *argv]}


def _under_vm(files: dict[str, Path]) -> dict[str, Path]:
    return {f"/vm/{name}": path for name, path in files.items()}
