"""QEMU's command line, and the jail that it runs in."""

import functools
import re
import secrets
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from hypervisor.api.messages import MAX_MOUNTS
from hypervisor.backends.protocol import Shape

Accelerator = Literal["kvm", "tcg"]
Mode = Literal["cold", "template", "clone"]

# Far above any account, and below the ids that some programs treat as negative.
_FIRST_UID = 0x7000_0000
_UID_COUNT = 0x0100_0000

_ACCELERATION = {
    "kvm": ["-accel", "kvm", "-cpu", "host"],
    # x86-64-v2, which current wheels and Node.js expect. Emulating AVX would slow the C library down.
    "tcg": ["-accel", "tcg,thread=multi,tb-size=256", "-cpu", "Westmere,+rdrand"],
}
_KERNEL_OPTIONS = "console=ttyS0 quiet loglevel=1 panic=-1 reboot=t no_timer_check tsc=reliable"
_MEMORY_OPTIONS = {
    "cold": "memory-backend-ram",
    "template": "memory-backend-file,mem-path=/vm/memory,share=on",
    # Opened read-only and mapped privately: clones share its pages, and none can change them.
    "clone": "memory-backend-file,mem-path=/vm/memory,share=off,readonly=on,rom=off",
}


def ram_mib(shape: Shape) -> int:
    # With exactly 2 GiB, a microVM is given corrupt ACPI tables and hangs.
    return 2050 if shape.memory_mib == 2048 else shape.memory_mib


@functools.cache
def _emulation_options() -> str:
    """An emulated processor does not speculate, and counts time at the host's rate.

    On a busy host the guest fails to measure that rate and hangs, so it is told. BogoMIPS are twice it.
    """
    match = re.search(r"^bogomips\s*: ([0-9.]+)", Path("/proc/cpuinfo").read_text(), re.MULTILINE)
    return " mitigations=off" + (f" tsc_early_khz={round(float(match[1]) * 500)}" if match else "")


def machine_options(accelerator: Accelerator, shape: Shape) -> list[str]:
    """All that a template and its clones must have in common."""
    kernel_options = _KERNEL_OPTIONS + (_emulation_options() if accelerator == "tcg" else "")
    return [
        *("-machine", "microvm,memory-backend=ram,rtc=on", *_ACCELERATION[accelerator]),
        *("-smp", str(shape.vcpus), "-m", f"{ram_mib(shape)}M"),
        *("-nodefaults", "-no-user-config", "-no-reboot", "-display", "none"),
        *("-sandbox", "on,obsolete=deny,elevateprivileges=deny,spawn=deny,resourcecontrol=deny"),
        *("-kernel", "/vm/kernel", "-initrd", "/vm/initramfs", "-append", kernel_options),
        *("-global", "virtio-mmio.force-legacy=false"),
        *("-chardev", "stdio,id=console,signal=off", "-serial", "chardev:console"),
        *("-device", "virtio-serial-device", "-device", "virtserialport,chardev=agent,name=agent"),
        *("-drive", "id=image,file=/vm/image,format=raw,if=none,readonly=on,file.locking=off"),
        *("-device", "virtio-blk-device,drive=image,serial=image"),
        *("-drive", "id=disk,file=/vm/disk,format=raw,if=none,discard=unmap,werror=report"),
        *("-device", "virtio-blk-device,drive=disk,serial=disk"),
        *(
            word
            for slot in range(MAX_MOUNTS)
            for word in ("-device", f"virtio-blk-device,drive=drive{slot},serial=drive{slot}")
        ),
        # Each guest has a link of its own, so all can have the same hardware address.
        *("-device", "virtio-net-device,netdev=net,mac=02:00:00:00:00:02"),
    ]


def process_options(
    mode: Mode, shape: Shape, *, agent_socket: int, control_socket: int, tap: int
) -> list[str]:
    return [
        *("-object", f"{_MEMORY_OPTIONS[mode]},id=ram,size={ram_mib(shape)}M"),
        *("-chardev", f"socket,id=agent,fd={agent_socket},server=on,wait=off"),
        *("-chardev", f"socket,id=control,fd={control_socket},server=on,wait=off"),
        *("-netdev", f"tap,id=net,fd={tap}"),
        *("-mon", "chardev=control,mode=control"),
        *(("-incoming", "defer") if mode == "clone" else ()),
    ]


def drive_options(devices: list[int]) -> list[str]:
    """Every machine has all slots, so that one template serves all. A spare one holds nothing."""
    options = []
    for slot in range(MAX_MOUNTS):
        source = "driver=null-co,size=1M,read-zeroes=on"
        if slot < len(devices):
            options += ["-add-fd", f"fd={devices[slot]},set={slot}"]
            source = f"format=raw,file.driver=host_device,file.filename=/dev/fdset/{slot},file.locking=off,cache=none"
        options += [
            "-drive",
            f"id=drive{slot},if=none,discard=unmap,werror=report,auto-read-only=off,{source}",
        ]
    return options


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
        argv = ["bwrap", "--die-with-parent", "--clearenv", "--hostname", "sandglass"]
        argv += ["--unshare-pid", "--unshare-ipc", "--unshare-uts", "--unshare-net"]
        argv += ["--ro-bind", str(self.runtime / "usr"), "/usr", "--dev", "/dev"]
        argv += ["--symlink", "usr/lib", "/lib", "--symlink", "usr/lib64", "/lib64"]
        argv += ["--perms", "755", "--dir", "/vm"]
        for option, files in (("--ro-bind", self.readable), ("--bind", self.writable)):
            for name, path in files.items():
                argv += [option, str(path), f"/vm/{name}"]

        groups = "--clear-groups"
        if self.kvm:
            argv += ["--dev-bind", "/dev/kvm", "/dev/kvm"]
            groups = f"--groups={Path('/dev/kvm').stat().st_gid}"

        argv += ["/usr/bin/setpriv", f"--reuid={self.uid}", f"--regid={self.uid}", groups, "--no-new-privs"]
        argv += ["--inh-caps=-all", "--bounding-set=-all"]
        return [*argv, "/usr/bin/qemu-system-x86_64", *options]
