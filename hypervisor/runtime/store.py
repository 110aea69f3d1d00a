"""Built runtimes, kept outside any data directory so that installations share them."""

import hashlib
import os
import shutil
import time
from dataclasses import dataclass
from pathlib import Path

from hypervisor.protocol.errors import HostError
from hypervisor.system.records import read_record, write_record

FORMAT = 1
DEFAULT_DIRECTORY = "/var/lib/sandglass/images"
# A runtime is kept for this long after a host last needed it, or after it was built.
KEPT_SECONDS = 7 * 86400


@dataclass(frozen=True)
class Runtime:
    """What a host runs guests with. A disk on the default image keeps the `tree` of the runtime that it began with."""

    directory: Path

    @property
    def id(self) -> str:
        return self.directory.name

    @property
    def manifest(self) -> Path:
        return self.directory / "image.json"

    @property
    def tree(self) -> Path:
        """The default image, as a folder. Every guest also takes its agent's Python and its tools from here."""
        return self.directory / "tree"

    @property
    def block_file(self) -> Path:
        """The default image, as an ext4 file system."""
        return self.directory / "tree.ext4"

    @property
    def boot(self) -> Path:
        """The kernel, and the modules and shell that its initramfs needs."""
        return self.directory / "boot"

    @property
    def programs(self) -> Path:
        """A root file system that holds QEMU and runsc."""
        return self.directory / "runtime"

    @property
    def debians_runsc(self) -> Path:
        return self.programs / "usr/bin/runsc"

    @property
    def gvisor_release(self) -> Path:
        """The files of gVisor's own package. The folder exists only if a guest has booted with them."""
        return self.directory / "gvisor"

    @property
    def boot_snapshots(self) -> Path:
        """The folder of boot snapshots. Existing runtimes have this folder name."""
        return self.directory / "templates"


class RuntimeStore:
    def __init__(self, directory: Path | None = None) -> None:
        self.directory = directory or Path(os.environ.get("SANDGLASS_IMAGES", DEFAULT_DIRECTORY)).absolute()

    def get(self, runtime_id: str) -> Runtime:
        runtime = Runtime(self.directory / runtime_id)
        if read_record(runtime.manifest, newest_format=FORMAT) is None:
            raise HostError(
                f"The image {runtime_id} is missing from {self.directory}. Restore it from a backup."
            )
        return runtime

    def newest(self, recipe_digest: str) -> Runtime | None:
        # Ids begin with the time of the build.
        manifests = sorted(self.directory.glob(f"*-{recipe_digest}/image.json"))
        return self.get(manifests[-1].parent.name) if manifests else None

    def hold(self, host_directory: Path, runtime_ids: set[str], *, only: bool) -> None:
        """Records which runtimes a host needs. The list is a file, so they are kept while the host is stopped."""
        path = self.directory / "holders" / f"{hashlib.sha256(bytes(host_directory)).hexdigest()[:16]}.json"
        path.parent.mkdir(exist_ok=True)
        before = set((read_record(path) or {}).get("images", ()))
        for runtime_id in before - runtime_ids if only else ():
            if (manifest := Runtime(self.directory / runtime_id).manifest).exists():
                manifest.touch()
        held = sorted(runtime_ids if only else before | runtime_ids)
        write_record(path, {"format": FORMAT, "host": str(host_directory), "images": held})

    def prune(self) -> None:
        held: set[str] = set()
        for path in self.directory.glob("holders/*.json"):
            holder = read_record(path) or {"host": "/", "images": []}
            # A host's folder may be missing only because its disk is not mounted, so wait much longer.
            if os.path.exists(holder["host"]) or time.time() - path.stat().st_mtime < 12 * KEPT_SECONDS:
                held.update(holder["images"])
            else:
                path.unlink()

        for manifest in self.directory.glob("[0-9]*/image.json"):
            if manifest.parent.name not in held and time.time() - manifest.stat().st_mtime > KEPT_SECONDS:
                shutil.rmtree(manifest.parent.rename(self.directory / f".removing-{manifest.parent.name}"))
