"""What the agent does in a microVM, where the guest has its own kernel.

`boot` runs once, and its result is saved in the boot snapshot. `wake` runs in every clone, before any user
code.
"""

import asyncio
import contextlib
import fcntl
import glob
import os
import socket
import struct
import subprocess
import sys
import time
from collections.abc import Callable
from typing import Any

from . import drives, guest_network, syscalls
from .docker import start_docker
from .image import link as link_file
from .layout import AGENT, DOCKER, DOCKER_DATA, IMAGE, RUNTIME, SOURCES, UPPER
from .link import Link
from .processes import CGROUPS
from .syscalls import MS_BIND, MS_MOVE, MS_NOATIME, MS_NODEV, MS_NOSUID, MS_RDONLY, mount

_RNDADDENTROPY = 0x40085203
_RNDRESEEDCRNG = 0x5207
_BLKROSET = 0x125D

_DRIVE_SLOTS = 4
# The inode tables that a disk gains by growing are holes. Zeroing them would only take space, which is paid for.
_OPTIONS = "discard,noinit_itable"
_DISK = "/run/disk"
_ROOT = "/run/root"
_LOWER = "/run/lower"

_SYSCTLS = {
    # Limiting dirty pages keeps the flush at a stop short.
    "vm/dirty_bytes": str(256 * 2**20),
    "vm/dirty_background_bytes": str(64 * 2**20),
    "net/ipv6/conf/eth0/disable_ipv6": "1",
    "net/ipv4/ping_group_range": "0 65535",
    "kernel/modprobe": f"{DOCKER}/modprobe",
}
_DEVICE_LINKS = {
    "fd": "/proc/self/fd",
    "stdin": "/proc/self/fd/0",
    "stdout": "/proc/self/fd/1",
    "stderr": "/proc/self/fd/2",
}
# The files that these commands read end up in the boot snapshot's page cache, which all clones share.
_WARM_UP = "ls /; cat /etc/passwd; git --version; python3 -c 'import json, subprocess'"


class MicroVM:
    cgroups = CGROUPS
    has_setuid = True

    def __init__(self) -> None:
        self._devices: dict[str, str] = {}
        # A descriptor on each writable file system, by drive slot. The key of the sandbox's own disk is None.
        self._file_systems: dict[int | None, int] = {}
        self._frozen: list[str] = []

    def boot(self, link: Link, on_order: Callable[[bytes], None]) -> None:
        """The watchdog's orders arrive on the console."""
        asyncio.get_running_loop().add_reader(0, _read_console, on_order)
        _mount_kernel_files()
        for name, value in _SYSCTLS.items():
            with open(f"/proc/sys/{name}", "w") as file:
                file.write(value)

        with socket.socket(socket.AF_INET, socket.SOCK_DGRAM) as probe:
            for interface in (b"lo", b"eth0"):
                syscalls.bring_up(probe.fileno(), interface)

        subprocess.run(["/bin/bash", "-c", _WARM_UP], stdout=subprocess.DEVNULL, check=True)
        labels = ("disk", "root", *(f"drive{slot}" for slot in range(_DRIVE_SLOTS)))
        self._devices = {label: _find_device("/sys/block/*/serial", label) for label in labels}
        port = "/dev/" + _find_device("/sys/class/virtio-ports/*/name", "agent")
        link.open_serial(port)

        # A program that read these devices by mistake would swallow the host's messages.
        for device in (port, "/dev/console", "/dev/ttyS0"):
            os.unlink(device)

    async def wake(self, request: dict[str, Any]) -> None:
        self.set_clock(request["time"])
        _reseed(bytes.fromhex(request["entropy"]))

        guest_network.configure(**request["interface"])

        mount(await self._device("disk", request["disk_bytes"]), _DISK, "ext4", MS_NOATIME, _OPTIONS)
        self._file_systems[None] = os.open(_DISK, os.O_RDONLY)
        self._enter_root(
            has_other_image=request["has_other_image"],
            is_default=request["is_default_image"],
            for_build=request["for_build"],
        )

        for slot, drive in enumerate(request["drives"]):
            await self._mount_drive(slot, drive["size_bytes"], drive["read_only"])
        for number in range(request["sources"]):
            device = "/dev/" + self._devices[f"drive{len(request['drives']) + number}"]
            os.makedirs(target := f"{SOURCES}/{number}")
            mount(device, target, "ext4", MS_RDONLY)

    def _enter_root(self, *, has_other_image: bool, is_default: bool, for_build: bool) -> None:
        """Until now, this process has had the runtime's default image as its root."""
        lower = _LOWER if has_other_image else "/"
        if has_other_image:
            mount(f"/dev/{self._devices['root']}", lower, "ext4", MS_RDONLY)
        layers = f"lowerdir={lower},upperdir={_DISK}/upper,workdir={_DISK}/work"
        mount("overlay", _ROOT, "overlay", MS_NOATIME, layers + (",redirect_dir=off" if for_build else ""))

        for name in ("dev", "proc", "sys", "run"):
            os.makedirs(f"{_ROOT}/{name}", exist_ok=True)
        mount("tmpfs", f"{_ROOT}/run", "tmpfs", MS_NOSUID | MS_NODEV, "mode=755")
        shown = {RUNTIME: "/", f"{AGENT}/agent": "/run/agent"} | ({IMAGE: lower} if has_other_image else {})
        if is_default:
            shown["/workspace"] = f"{_DISK}/workspace"
        if for_build:
            shown[UPPER] = f"{_DISK}/upper"
        # Docker's overlay file systems cannot lie on another.
        with contextlib.suppress(OSError):
            os.makedirs(f"{_DISK}/docker", 0o710, exist_ok=True)
            shown[DOCKER_DATA] = f"{_DISK}/docker"
        for target, source in shown.items():
            os.makedirs(_ROOT + target, exist_ok=True)
            mount(source, _ROOT + target, flags=MS_BIND)
        for name in ("dev", "proc", "sys"):
            mount(f"/{name}", f"{_ROOT}/{name}", flags=MS_MOVE)

        syscalls.enter_root(_ROOT)
        sys.path[:] = [RUNTIME + path for path in sys.path if path.startswith("/usr/")]
        os.mkdir("/run/lock")
        os.chmod("/run/lock", 0o1777)
        if is_default and has_other_image:
            # An older default image has the modules of an older kernel.
            modules = f"/usr/lib/modules/{os.uname().release}"
            link_file(modules, RUNTIME + modules)

    def start_docker(self) -> None:
        start_docker([], ["docker-buildx", "docker-compose"])

    def set_clock(self, seconds: float) -> None:
        time.clock_settime(time.CLOCK_REALTIME, seconds)

    def freeze_disk(self, slot: int | None) -> drives.Freeze | None:
        return drives.Freeze(self._file_systems[slot])

    def stop_processes(self) -> None:
        """In a copy of the machine, no process may run until it has a clock and random state of its own."""
        self._frozen += [path for path in glob.glob(f"{CGROUPS}/*/cgroup.freeze") if _read(path) == "0"]
        _write_all(self._frozen, "1")

    def continue_processes(self) -> None:
        _write_all(self._frozen, "0")
        self._frozen = []

    def catch_up(self, request: dict[str, Any]) -> None:
        self.set_clock(request["time"])
        _reseed(bytes.fromhex(request["entropy"]))
        if interface := request["interface"]:
            # The user may have changed the network in any way.
            with contextlib.suppress(OSError):
                guest_network.reset_connections([interface["address"], *interface["former_addresses"]])
                guest_network.configure(**interface)

    def find_obstacle_to_saving(self) -> dict[str, object] | None:
        return None

    def halt(self) -> None:
        os.sync()
        for slot, file_system in self._file_systems.items():
            if slot is not None:
                drives.trim(file_system)
            # Freezing empties the journal, so the next mount has nothing to replay.
            drives.freeze(file_system)
        syscalls.power_off()

    async def _mount_drive(self, slot: int, size_bytes: int, read_only: bool) -> None:
        device, target = await self._device(f"drive{slot}", size_bytes), f"{drives.FOLDER}/{slot}"
        os.makedirs(target)
        flags = MS_NOATIME | (MS_RDONLY if read_only else 0)
        mount(device, target, "ext4", flags, f"{_OPTIONS},no_prefetch_block_bitmaps")
        if read_only:
            # Set the device read-only after mounting, because the journal may need replaying. The device is
            # this machine's private copy, so the replay changes nothing for others.
            with open(device, "rb", buffering=0) as file:
                fcntl.ioctl(file, _BLKROSET, struct.pack("i", 1))
        else:
            self._file_systems[slot] = os.open(target, os.O_RDONLY)

    async def _device(self, label: str, size_bytes: int) -> str:
        # A clone first sees the size of the boot snapshot's placeholder. An interrupt tells it the real size.
        while int(_read(f"/sys/block/{self._devices[label]}/size")) * 512 != size_bytes:
            await asyncio.sleep(0.002)
        return f"/dev/{self._devices[label]}"


def _read_console(on_order: Callable[[bytes], None]) -> None:
    lines = os.read(0, 4096) or b"halt"
    if b"halt" in lines:
        asyncio.get_running_loop().remove_reader(0)
    on_order(lines)


def _write_all(paths: list[str], value: str) -> None:
    for path in paths:
        with contextlib.suppress(OSError), open(path, "w") as file:
            file.write(value)


def _mount_kernel_files() -> None:
    for directory in ("/dev/pts", "/dev/shm", _DISK, _ROOT, _LOWER):
        os.mkdir(directory)

    mount("proc", "/proc", "proc")
    mount("sysfs", "/sys", "sysfs")
    # Without favordynmods, each move between cgroups waits tens of milliseconds for RCU.
    mount("cgroup2", CGROUPS, "cgroup2", options="favordynmods")
    mount("devpts", "/dev/pts", "devpts", options="gid=5,mode=620,ptmxmode=666")
    mount("tmpfs", "/dev/shm", "tmpfs", MS_NOSUID | MS_NODEV)

    for name, target in _DEVICE_LINKS.items():
        os.symlink(target, f"/dev/{name}")


def _find_device(pattern: str, label: str) -> str:
    """Waits for the device with this label. Devices appear in any order, and a serial port is named a moment later."""
    while True:
        for path in glob.glob(pattern):
            if _read(path) == label:
                return os.path.basename(os.path.dirname(path))
        time.sleep(0.01)


def _reseed(entropy: bytes) -> None:
    with open("/dev/urandom", "wb", buffering=0) as device:
        fcntl.ioctl(device, _RNDADDENTROPY, struct.pack("ii", len(entropy) * 8, len(entropy)) + entropy)
        fcntl.ioctl(device, _RNDRESEEDCRNG)


def _read(path: str) -> str:
    with open(path, "rb", buffering=0) as file:
        return file.read().decode().strip()
