"""Packs the initramfs, which carries the agent."""

import functools
import hashlib
import stat
from collections.abc import Iterator
from pathlib import Path

from hypervisor.backends import agent_code
from hypervisor.runtime.store import Runtime
from hypervisor.system.records import replace_file

_INIT = b"""#!/busybox sh
set -e
/busybox mount -t devtmpfs dev /dev
/busybox mount -t sysfs sys /sys
for module in /modules/*; do /busybox insmod "$module"; done

for device in /sys/block/vd*; do
    [ "$(/busybox cat "$device/serial")" != image ] || /busybox mount -t ext4 -o ro "/dev/${device##*/}" /image
done

/busybox umount /sys
/busybox mount --move /dev /image/dev
/busybox mount -t tmpfs run /image/run
/busybox cp -r /agent /image/run/
export PYTHONPATH=/run PATH=/usr/bin LANG=C.UTF-8
exec /busybox switch_root /image /usr/bin/python3 -S -m agent microvm
"""


@functools.cache
def digest() -> str:
    return hashlib.sha256(_INIT + agent_code.digest().encode()).hexdigest()[:12]


def ensure_initramfs(runtime: Runtime) -> Path:
    path = runtime.boot / f"initramfs-{digest()}"
    if not path.exists():
        replace_file(path, b"".join(_archive(runtime)), mode=0o644)
    return path


def _archive(runtime: Runtime) -> Iterator[bytes]:
    for directory in ("agent", "dev", "image", "modules", "sys"):
        yield _entry(directory, stat.S_IFDIR | 0o755)

    yield _entry("init", stat.S_IFREG | 0o755, _INIT)
    yield _entry("busybox", stat.S_IFREG | 0o755, (runtime.boot / "busybox").read_bytes())
    for module in runtime.boot.glob("*.ko*"):
        yield _entry(f"modules/{module.name}", stat.S_IFREG | 0o644, module.read_bytes())
    for name, source in agent_code.sources().items():
        yield _entry(f"agent/{name}", stat.S_IFREG | 0o644, source)

    yield _entry("TRAILER!!!", 0)


def _entry(name: str, mode: int, content: bytes = b"") -> bytes:
    """Returns one member in cpio's "newc" format."""
    # Inode, mode, owner, group, links, time, size, four device numbers, name size and checksum.
    fields = (0, mode, 0, 0, 1, 0, len(content), 0, 0, 0, 0, len(name) + 1, 0)
    header = "070701" + "".join(f"{field:08x}" for field in fields) + name + "\0"
    return _padded(header.encode()) + _padded(content)


def _padded(data: bytes) -> bytes:
    return data + bytes(-len(data) % 4)
