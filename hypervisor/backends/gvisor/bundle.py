"""runsc's flags and container configuration. Host paths here are those in the launcher's mount namespace."""

from pathlib import Path
from typing import Any

from hypervisor.agent import drives
from hypervisor.agent.layout import AGENT, IMAGE, RUNTIME, SOURCES, UPPER
from hypervisor.backends.base import Machine

# Each network slot has its own range of user ids, far above any account's and below QEMU's.
FIRST_UID = 0x4000_0000
UID_COUNT = 65536

RUNSC, STATE_OPTION, CONTAINER = "/run/gvisor/runsc", "--root=/run/state", "sandbox"

# Page faults are expensive under gVisor, so malloc keeps a transfer's buffers for the next chunk.
_ALLOCATOR = f"GLIBC_TUNABLES=glibc.malloc.mmap_threshold={4 * 2**20}:glibc.malloc.trim_threshold={8 * 2**20}"
_START = f"from agent.preload import start; start({AGENT!r} + '/bundle')"

# These capabilities apply to gVisor's kernel, and grant nothing on the host.
_CAPABILITIES = [
    f"CAP_{name}"
    for name in """
        AUDIT_WRITE CHOWN DAC_OVERRIDE DAC_READ_SEARCH FOWNER FSETID IPC_LOCK IPC_OWNER KILL MKNOD NET_ADMIN
        NET_BIND_SERVICE NET_RAW SETFCAP SETGID SETPCAP SETUID SYS_ADMIN SYS_CHROOT SYS_NICE SYS_PTRACE SYS_RESOURCE
    """.split()  # noqa: SIM905
]


def runsc_arguments(*, restores: bool) -> list[str]:
    return [
        *(STATE_OPTION, "--ignore-cgroups", "--net-raw"),
        # The default overlay keeps writes in memory, and loses them at a stop.
        "--overlay2=none",
        # With "exclusive", Debian's runsc caches a size and mode for each name of a file, so an append
        # through one hard link overwrites what was written through another (gVisor issue 6739).
        *("--file-access=shared", "--file-access-mounts=shared"),
        # A save resets the connections to the outside. Without this, it would fail while there are any.
        "--net-disconnect-ok",
        *(("restore", "--image-path=/run/saved") if restores else ("run",)),
        *("--bundle=/run/bundle", CONTAINER),
    ]


def runtime_python(tree: Path | str) -> list[str]:
    """Returns the command that runs the runtime's Python from `tree`, whatever the sandbox's own files are."""
    libraries = f"{tree}/usr/lib/x86_64-linux-gnu"
    loader = [f"{libraries}/ld-linux-x86-64.so.2", "--inhibit-cache", "--library-path", libraries]
    return [*loader, f"{tree}/usr/bin/python3", "-S", "-P"]


def trees_of(machine: Machine) -> dict[str, Path]:
    """Returns the read-only folders by their paths in the guest, which are also their paths for the launcher."""
    trees = {f"{SOURCES}/{number}": source.tree for number, source in enumerate(machine.sources)}
    return (
        trees
        | {RUNTIME: machine.runtime.tree}
        | ({IMAGE: image.tree} if (image := machine.other_image) else {})
    )


def lower_of(machine: Machine) -> str:
    return IMAGE if machine.other_image else RUNTIME


def host_configuration(first_uid: int) -> dict[str, Any]:
    """Returns the part of the configuration that may differ between a save and its restore."""
    namespaces = [{"type": kind} for kind in ("pid", "ipc", "uts", "mount", "user")]
    mapping = [{"containerID": 0, "hostID": first_uid, "size": UID_COUNT}]
    linux = {
        "namespaces": [*namespaces, {"type": "network", "path": "/proc/1/ns/net"}],
        "uidMappings": mapping,
        "gidMappings": mapping,
    }
    return {"linux": linux}


def configuration(machine: Machine) -> dict[str, Any]:
    return {
        "ociVersion": "1.0.2",
        "root": {"path": "/run/root"},
        "mounts": [
            {"destination": "/proc", "type": "proc", "source": "proc"},
            # Killing a process does not free tmpfs files, so these two mounts together are smaller than the memory.
            _tmpfs("/run", mode="755", size_mib=machine.size.memory_mib // 4),
            _tmpfs("/dev/shm", mode="1777", size_mib=machine.size.memory_mib // 2),
            *(_bind(path, path, "ro") for path in trees_of(machine)),
            _bind("/run/agent", AGENT, "ro"),
            *([_bind("/run/disk/upper", UPPER, "ro")] if machine.for_build else []),
            # Another image may have files of its own in these folders.
            *(
                _bind(f"/run/disk{path}", path, "rw")
                for path in ("/workspace", "/tmp")
                if machine.is_default_image
            ),
            *(
                _bind(
                    f"/run/drive{slot}/data",
                    f"{drives.FOLDER}/{slot}/data",
                    "ro" if drive.read_only else "rw",
                )
                for slot, drive in enumerate(machine.drives)
            ),
            # In a file-access boot, hide this file, or the loader would run the user's libraries inside the agent.
            *([_bind("/run/empty", "/etc/ld.so.preload", "ro")] if machine.for_file_access else []),
        ],
        "process": {
            "args": [*runtime_python(RUNTIME), "-c", _START, "gvisor"],
            "env": [
                _ALLOCATOR,
                f"PYTHONHOME={RUNTIME}/usr",
                f"PYTHONPATH={AGENT}",
                # The agent must map no file of the sandbox's own, since a save could not outlast that file.
                "LC_ALL=C",
                "PYTHONUTF8=1",
                "PATH=/usr/bin",
            ],
            "cwd": "/",
            "user": {"uid": 0, "gid": 0},
            "capabilities": dict.fromkeys(("bounding", "effective", "permitted"), _CAPABILITIES),
            "rlimits": [{"type": "RLIMIT_NOFILE", "soft": 65536, "hard": 65536}],
        },
    }


def _bind(source: str, destination: str, access: str) -> dict[str, Any]:
    return {"destination": destination, "type": "bind", "source": source, "options": ["bind", access]}


def _tmpfs(destination: str, *, mode: str, size_mib: int) -> dict[str, Any]:
    return {
        "destination": destination,
        "type": "tmpfs",
        "source": "tmpfs",
        "options": [f"mode={mode}", f"size={size_mib}m"],
    }
