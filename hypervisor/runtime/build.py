"""Builds a runtime, which appears in the store only once it is complete."""

import fcntl
import os
import shutil
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import UTC, datetime
from pathlib import Path

from hypervisor.protocol.errors import HostError
from hypervisor.runtime import apt_sources
from hypervisor.runtime.recipe import (
    OVERLAY,
    RUNTIME_PACKAGES,
    SUITE,
    Recipe,
    host_certificates,
    overlay_files,
)
from hypervisor.runtime.steps import Steps
from hypervisor.runtime.store import FORMAT, Runtime, RuntimeStore
from hypervisor.runtime.tools import install_tools
from hypervisor.system.records import write_record

NEEDED_GIB = 6
BOOT_MODULES = ["virtio_mmio", "virtio_blk", "virtio_console", "virtio_net", "ext4", "overlay"]

_LEFT_OUT = ["/usr/share/doc/*", "/usr/share/info/*", "/usr/share/locale/*", "/usr/share/man/*/*"]
_KEYRING = "/usr/share/keyrings/debian-archive-keyring.gpg"


def ensure_runtime(store: RuntimeStore, recipe: Recipe, *, rebuild: bool = False) -> Runtime:
    if not rebuild and (runtime := store.newest(recipe.digest())):
        return runtime

    with _build_lock(store):
        # Another installation may have built the runtime while this one waited for the lock.
        if not rebuild and (runtime := store.newest(recipe.digest())):
            return runtime
        return _build(store, recipe)


@contextmanager
def _build_lock(store: RuntimeStore) -> Iterator[None]:
    store.directory.mkdir(parents=True, exist_ok=True)
    with (store.directory / "build.lock").open("w") as lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            print("Waiting for another build of the guest image to end.", file=sys.stderr)
            fcntl.flock(lock, fcntl.LOCK_EX)
        yield


def _build(store: RuntimeStore, recipe: Recipe) -> Runtime:
    temporary = Runtime(store.directory / "draft")
    if temporary.directory.exists():
        print("The last image build was interrupted. Starting it again.", file=sys.stderr)
        shutil.rmtree(temporary.directory)

    _require_space(store.directory)
    print("Building the guest image. This takes a few minutes, once.", file=sys.stderr)
    # The tree holds setuid programs, which must be out of reach of the host's users.
    temporary.directory.mkdir(mode=0o700)
    previous_umask = os.umask(0o022)
    try:
        _fill(temporary, recipe, Steps(total=5, log=store.directory / "build.log"))
        built = store.directory / f"{datetime.now(UTC):%Y%m%d-%H%M%S}-{recipe.digest()}"
        return Runtime(temporary.directory.rename(built))
    finally:
        os.umask(previous_umask)
        shutil.rmtree(temporary.directory, ignore_errors=True)


def _require_space(directory: Path) -> None:
    free_gib = shutil.disk_usage(directory).free / 2**30
    if free_gib < NEEDED_GIB:
        raise HostError(
            f"The guest image needs {NEEDED_GIB} GiB in {directory}, and {free_gib:.1f} GiB is free. "
            "Free some space, or point SANDGLASS_IMAGES at a larger disk."
        )


def _fill(runtime: Runtime, recipe: Recipe, steps: Steps) -> None:
    with steps.step("Installing Debian 13"):
        _bootstrap(steps, runtime.tree, "minbase", recipe.packages)

    with steps.step("Fetching the kernel, QEMU, gVisor and Docker"):
        _bootstrap(steps, runtime.programs, "extract", RUNTIME_PACKAGES)
        _take_kernel(steps, runtime)

    with steps.step("Installing Node.js"):
        cache = runtime.directory / "downloads"
        steps.run(sys.executable, "-m", "hypervisor.runtime.node", runtime.tree, cache)
        shutil.rmtree(cache)

    with steps.step("Configuring the guest"):
        _configure(steps, runtime.tree)
        _remove_host_traces(runtime.tree)
        install_tools(steps, runtime)

    with steps.step("Packing the image"):
        _pack(steps, runtime)
        steps.run("sync", "--file-system", runtime.directory)

    write_record(runtime.manifest, {"format": FORMAT, "extra_packages": recipe.extra_packages})


def _bootstrap(steps: Steps, target: Path, variant: str, packages: list[str]) -> None:
    steps.run(
        "mmdebstrap",
        "--verbose",
        "--mode=root",
        "--format=directory",
        f"--variant={variant}",
        f"--include={','.join(packages)}",
        f"--keyring={_KEYRING}",
        "--aptopt=Acquire::Retries 3",
        *(f"--aptopt={option}" for option in apt_sources.apt_options()),
        "--dpkgopt=force-unsafe-io",
        *(f"--dpkgopt=path-exclude={pattern}" for pattern in _LEFT_OUT),
        SUITE,
        target,
        *apt_sources.source_lines(),
    )


def _take_kernel(steps: Steps, runtime: Runtime) -> None:
    """Moves the kernel's modules into the guest, and copies those needed at boot to `boot`, numbered in load order."""
    (kernel,) = runtime.programs.glob("boot/vmlinuz-*")
    release = kernel.name.removeprefix("vmlinuz-")
    modules = Path("usr/lib/modules", release)

    runtime.boot.mkdir()
    shutil.copy(kernel, runtime.boot / "vmlinuz")
    shutil.copy(runtime.programs / "usr/bin/busybox", runtime.boot / "busybox")
    (runtime.tree / modules).parent.mkdir(exist_ok=True)
    (runtime.programs / modules).rename(runtime.tree / modules)
    steps.run("chroot", runtime.tree, "depmod", release)

    plan = steps.run("chroot", runtime.tree, "modprobe", "-S", release, "--show-depends", "-a", *BOOT_MODULES)
    paths = dict.fromkeys(line.split()[1] for line in plan.splitlines() if line.startswith("insmod "))
    for position, path in enumerate(paths):
        shutil.copy(runtime.tree / path.lstrip("/"), runtime.boot / f"{position:02}-{Path(path).name}")


def _configure(steps: Steps, tree: Path) -> None:
    for source in overlay_files():
        target = tree / source.relative_to(OVERLAY)
        target.parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(source, target)
        target.chmod(0o755 if source.read_bytes().startswith(b"#!") else 0o644)

    for position, certificate in enumerate(host_certificates()):
        shutil.copyfile(certificate, tree / f"usr/local/share/ca-certificates/host-{position}.crt")

    steps.run("chroot", tree, "sh", "-ec", Path(__file__).with_name("configure.sh").read_text())


def _remove_host_traces(tree: Path) -> None:
    """Removes what the build copied from this machine or needed only for itself."""
    for name in ("etc/hostname", "etc/resolv.conf", "etc/machine-id"):
        (tree / name).unlink(missing_ok=True)
        (tree / name).touch()

    for name in ("etc/apt/apt.conf.d/99mmdebstrap", "etc/dpkg/dpkg.cfg.d/99mmdebstrap"):
        (tree / name).unlink(missing_ok=True)

    sources = tree / "etc/apt/sources.list"
    sources.write_text(apt_sources.without_credentials(sources.read_text()))
    shutil.rmtree(tree / "opt/node/conda-meta")


def _pack(steps: Steps, runtime: Runtime) -> None:
    sizes = [path.lstat().st_blocks * 512 for path in runtime.tree.rglob("*")]
    size_mib = int(sum(sizes) * 1.15) // 2**20 + 128
    steps.run(
        *("mke2fs", "-q", "-t", "ext4", "-O", "^has_journal", "-m", "0", "-N", str(len(sizes) + 1024)),
        *("-d", runtime.tree, runtime.block_file, f"{size_mib}M"),
    )
