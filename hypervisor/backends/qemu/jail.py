"""The jail that QEMU runs in.

It does without bubblewrap, whose children AppArmor may deny the capabilities that a change of user needs.
"""

import json
import secrets
import sys
from dataclasses import dataclass
from pathlib import Path

from hypervisor.system.programs import CONTAINED

# Far above any account, and below the ids that some programs treat as negative.
_FIRST_UID = 0x7000_0000
_UID_COUNT = 0x0100_0000

_SCRIPT = Path(__file__).with_name("jail_process.py")
_DEVICES = ["/dev/null", "/dev/zero", "/dev/random", "/dev/urandom"]
_KVM = "/dev/kvm"


def new_uid() -> int:
    return _FIRST_UID + secrets.randbelow(_UID_COUNT)


@dataclass(frozen=True)
class Jail:
    """Namespaces and a user of its own, in which QEMU sees its runtime and these files under /vm."""

    runtime: Path
    uid: int
    readable: dict[str, Path]
    writable: dict[str, Path]
    kvm: bool

    def wrap(self, options: list[str]) -> list[str]:
        plan = {
            "readable": {"/usr": self.runtime / "usr"} | _under_vm(self.readable),
            "writable": _under_vm(self.writable),
            "devices": {path: path for path in [*_DEVICES, *([_KVM] if self.kvm else [])]},
        }
        groups = f"--groups={Path(_KVM).stat().st_gid}" if self.kvm else "--clear-groups"
        return [
            *(*CONTAINED, "--ipc", "--uts", "--net"),
            *(sys.executable, "-I", "-S", str(_SCRIPT), json.dumps(plan, default=str)),
            *("/usr/bin/setpriv", f"--reuid={self.uid}", f"--regid={self.uid}", groups, "--no-new-privs"),
            # A change of user clears the signal by which it dies with its parent.
            *("--inh-caps=-all", "--bounding-set=-all", "--pdeathsig=KILL"),
            *("/usr/bin/qemu-system-x86_64", *options),
        ]


def _under_vm(files: dict[str, Path]) -> dict[str, Path]:
    return {f"/vm/{name}": path for name, path in files.items()}
