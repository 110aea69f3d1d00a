"""QEMU's command line."""

from typing import Literal

from hypervisor.backends.base import MachineSize
from hypervisor.machines.cgroups import DiskShare
from hypervisor.protocol.messages import MAX_MOUNTS
from hypervisor.system.processor import processor_facts

Accelerator = Literal["kvm", "tcg"]
Mode = Literal["cold", "snapshot", "clone", "restore"]

_ACCELERATION = {
    # Nested virtualisation and performance counters would expose more of the host's kernel to the guest.
    "kvm": ["-accel", "kvm", "-cpu", "host,vmx=off,svm=off,pmu=off"],
    # x86-64-v2, which current wheels and Node.js expect. Emulating AVX would slow the C library down.
    "tcg": ["-accel", "tcg,thread=multi,tb-size=256", "-cpu", "Westmere,+rdrand"],
}
_KERNEL_OPTIONS = "console=ttyS0 quiet loglevel=1 panic=-1 reboot=t no_timer_check tsc=reliable"
# A clone keeps seeing this size for a read-only file, which QEMU cannot resize. So it is larger than any image.
_NULL_DEVICE = "driver=null-co,size=4T,read-zeroes=on"
_MEMORY_OPTIONS = {
    "cold": "memory-backend-ram",
    "restore": "memory-backend-ram",
    "snapshot": "memory-backend-file,mem-path=/vm/memory,share=on",
    # The file is opened read-only and mapped privately, so clones share its pages and cannot change them.
    "clone": "memory-backend-file,mem-path=/vm/memory,share=off,readonly=on,rom=off",
}


def ram_mib(size: MachineSize) -> int:
    # With exactly 2 GiB, a microVM is given corrupt ACPI tables and hangs.
    return 2050 if size.memory_mib == 2048 else size.memory_mib


def _emulation_options() -> str:
    """Returns the kernel options for an emulated processor, which does not speculate and so needs no mitigations.

    The emulated clock runs at the host's rate. On a busy host the guest fails to measure that rate and hangs,
    so the rate is passed in. It is half of the host's BogoMIPS.
    """
    bogomips = processor_facts().get("bogomips")
    return " mitigations=off" + (f" tsc_early_khz={round(float(bogomips) * 500)}" if bogomips else "")


def machine_options(accelerator: Accelerator, size: MachineSize) -> list[str]:
    """Returns the options that must be identical for a boot snapshot and its clones."""
    kernel_options = _KERNEL_OPTIONS + (_emulation_options() if accelerator == "tcg" else "")
    return [
        *("-machine", "microvm,memory-backend=ram,rtc=on", *_ACCELERATION[accelerator]),
        *("-smp", str(size.vcpus), "-m", f"{ram_mib(size)}M"),
        *("-nodefaults", "-no-user-config", "-no-reboot", "-display", "none"),
        *("-sandbox", "on,obsolete=deny,elevateprivileges=deny,spawn=deny,resourcecontrol=deny"),
        *("-kernel", "/vm/kernel", "-initrd", "/vm/initramfs", "-append", kernel_options),
        *("-global", "virtio-mmio.force-legacy=false"),
        *("-chardev", "stdio,id=console,signal=off", "-serial", "chardev:console"),
        *("-device", "virtio-serial-device", "-device", "virtserialport,chardev=agent,name=agent"),
        *("-drive", "id=image,file=/vm/image,format=raw,if=none,readonly=on,file.locking=off"),
        *("-device", "virtio-blk-device,drive=image,serial=image"),
        *("-device", "virtio-blk-device,drive=root,serial=root"),
        *("-device", "virtio-blk-device,drive=disk,serial=disk"),
        *(
            word
            for slot in range(MAX_MOUNTS)
            for word in ("-device", f"virtio-blk-device,drive=drive{slot},serial=drive{slot}")
        ),
        # Each guest has its own network link, so all guests can have the same MAC address.
        *("-device", "virtio-net-device,netdev=net,mac=02:00:00:00:00:02"),
    ]


def process_options(
    mode: Mode, size: MachineSize, *, agent_socket: int, control_socket: int, tap: int
) -> list[str]:
    return [
        *("-object", f"{_MEMORY_OPTIONS[mode]},id=ram,size={ram_mib(size)}M"),
        *("-chardev", f"socket,id=agent,fd={agent_socket},server=on,wait=off"),
        *("-chardev", f"socket,id=control,fd={control_socket},server=on,wait=off"),
        *("-netdev", f"tap,id=net,fd={tap}"),
        *("-mon", "chardev=control,mode=control"),
        *(("-incoming", "defer") if mode in ("clone", "restore") else ()),
    ]


def drive_options(devices: list[int], share: DiskShare | None, *, has_image: bool, sources: int) -> list[str]:
    """Every machine has all drive slots, so that one boot snapshot suits all. An unused slot gets a null device."""
    common = "if=none,discard=unmap,werror=report" + (_throttling(share) if share else "")
    options = ["-drive", f"id=disk,{common},file=/vm/disk,format=raw"]
    options += [
        "-drive",
        f"id=root,if=none,readonly=on,{_shared_file('root') if has_image else _NULL_DEVICE}",
    ]
    for slot in range(MAX_MOUNTS):
        source = _NULL_DEVICE
        if 0 <= (number := slot - len(devices)) < sources:
            source = f"readonly=on,{_shared_file(f'source{number}')}"
        if slot < len(devices):
            options += ["-add-fd", f"fd={devices[slot]},set={slot}"]
            source = f"format=raw,file.driver=host_device,file.filename=/dev/fdset/{slot},file.locking=off,cache=none"
        options += ["-drive", f"id=drive{slot},{common},auto-read-only=off,{source}"]
    return options


def _shared_file(name: str) -> str:
    return f"file=/vm/{name},format=raw,file.locking=off"


def _throttling(share: DiskShare) -> str:
    """QEMU throttles the disks itself, because cgroup v1 would miss the writes that the host buffers."""
    rates = {"bps": share.bytes_per_second, "iops": share.operations_per_second}
    return "".join(
        f",throttling.{unit}-{way}={rate}" for unit, rate in rates.items() for way in ("read", "write")
    )
