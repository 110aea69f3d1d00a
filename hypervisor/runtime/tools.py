"""Makes the programs that Sandglass itself runs in a guest, whose image may have no shell, git or even libc.

They are copies of Debian's, changed to take their loader and libraries from where every guest has the runtime.
"""

import shutil
from pathlib import Path

from hypervisor.agent.layout import DOCKER, PRIVATE, PYTHON, RUNTIME, SFTP_SERVER, TOOLS
from hypervisor.runtime.relocation import LOADER_NAME, has_loader, relocate
from hypervisor.runtime.steps import Steps
from hypervisor.runtime.store import Runtime

_LIBRARIES = "usr/lib/x86_64-linux-gnu"
_LOADER = f"{_LIBRARIES}/ld-linux-x86-64.so.2"

_FOR_SCRIPTS = """
    basename bash cat chmod chown cp dirname env expr find git-lfs grep head ln mkdir mktemp mv rm sed sleep sort stat
    tr uname wc
""".split()  # noqa: SIM905
_DOCKER_PROGRAMS = """
    containerd containerd-shim-runc-v2 crun docker docker-buildx docker-compose docker-proxy dockerd runc
    tini-static xtables-nft-multi
""".split()  # noqa: SIM905
_DOCKER_LINKS = {
    "docker-init": "tini-static",
    "iptables": "xtables-nft-multi",
    "ip6tables": "xtables-nft-multi",
}
_PROGRAM_FOLDERS = ("usr/bin", "usr/sbin", "usr/libexec/docker", "usr/libexec/docker/cli-plugins")


def install_tools(steps: Steps, runtime: Runtime) -> None:
    def place(path_in_guest: str) -> Path:
        return runtime.tree / path_in_guest.removeprefix(f"{RUNTIME}/")

    private = place(PRIVATE)
    for folder in (place(TOOLS), place(DOCKER), private / "lib"):
        folder.mkdir(parents=True, exist_ok=True)

    for name in _FOR_SCRIPTS:
        shutil.copy(runtime.tree / "usr/bin" / name, place(TOOLS))
    shutil.copy(runtime.tree / "usr/bin/python3", place(PYTHON))
    shutil.copy(runtime.tree / "usr/lib/openssh/sftp-server", place(SFTP_SERVER))
    shutil.copy(runtime.tree / "usr/bin/kmod", private / "modprobe")
    shutil.copy(runtime.programs / "usr/bin/busybox", private)
    (private / "sh").symlink_to("busybox")
    shutil.copytree(runtime.tree / "usr/lib/git-core", private / "git-core", symlinks=True)
    _take_docker(steps, runtime, place(DOCKER), private / "lib")

    for path in private.rglob("*"):
        if not path.is_symlink() and path.is_file() and has_loader(path):
            relocate(path)

    for library in (runtime.tree / _LIBRARIES).glob("*.so*"):
        (private / "lib" / library.name).symlink_to(f"{RUNTIME}/{_LIBRARIES}/{library.name}")
    (private / "lib" / LOADER_NAME).symlink_to(f"{RUNTIME}/{_LOADER}")


def _take_docker(steps: Steps, runtime: Runtime, target: Path, libraries: Path) -> None:
    """Docker is not installed in the default image, where its users may want their own."""
    for name in _DOCKER_PROGRAMS:
        paths = (runtime.programs / folder / name for folder in _PROGRAM_FOLDERS)
        source = next(path for path in paths if path.is_file() and not path.is_symlink())
        for library in _libraries_of(steps, runtime, source) if has_loader(source) else ():
            if not (runtime.tree / _LIBRARIES / library).exists():
                shutil.copy(runtime.programs / _LIBRARIES / library, libraries)
        source.rename(target / name)

    for name, program in _DOCKER_LINKS.items():
        (target / name).symlink_to(program)
    shutil.copytree(runtime.programs / _LIBRARIES / "xtables", libraries / "xtables", symlinks=True)


def _libraries_of(steps: Steps, runtime: Runtime, program: Path) -> list[str]:
    inside = f"/{program.relative_to(runtime.programs)}"
    listing = steps.run("chroot", runtime.programs, f"/{_LOADER}", "--list", inside)
    return [line.split()[0] for line in listing.splitlines() if " => /" in line and "ld-linux" not in line]
