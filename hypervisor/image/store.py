"""Built images, kept outside any data directory so that installations share them."""

import os
from dataclasses import dataclass
from pathlib import Path

from hypervisor.errors import HostError
from hypervisor.records import read_record

FORMAT = 1
DEFAULT_DIRECTORY = "/var/lib/sandglass/images"


@dataclass(frozen=True)
class Image:
    directory: Path

    @property
    def id(self) -> str:
        return self.directory.name

    @property
    def manifest(self) -> Path:
        return self.directory / "image.json"

    @property
    def tree(self) -> Path:
        """The guest's files, as a folder."""
        return self.directory / "tree"

    @property
    def block_file(self) -> Path:
        """The guest's files, as an ext4 file system."""
        return self.directory / "tree.ext4"

    @property
    def boot(self) -> Path:
        """The kernel, and the modules and shell that its initramfs needs."""
        return self.directory / "boot"

    @property
    def runtime(self) -> Path:
        """A root file system that holds QEMU and runsc."""
        return self.directory / "runtime"

    @property
    def templates(self) -> Path:
        return self.directory / "templates"


class ImageStore:
    def __init__(self, directory: Path | None = None) -> None:
        self.directory = directory or Path(os.environ.get("SANDGLASS_IMAGES", DEFAULT_DIRECTORY)).absolute()

    def get(self, image_id: str) -> Image:
        image = Image(self.directory / image_id)
        manifest = read_record(image.manifest)
        if manifest is None:
            raise HostError(
                f"The image {image_id} is missing from {self.directory}. Restore it from a backup."
            )
        if manifest["format"] > FORMAT:
            raise HostError(f"The image {image_id} was built by a newer Sandglass. Upgrade this host.")
        return image

    def newest(self, recipe_digest: str) -> Image | None:
        # Ids begin with the time of the build.
        manifests = sorted(self.directory.glob(f"*-{recipe_digest}/image.json"))
        return self.get(manifests[-1].parent.name) if manifests else None
