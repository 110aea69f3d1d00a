"""Reads the archive of `docker save`, or an OCI archive, into the workspace's blobs."""

import posixpath
from pathlib import Path
from typing import NamedTuple

from pydantic import BaseModel, Field, RootModel

from common.errors import quoted
from hypervisor.protocol.archives import Archive, ArchiveError
from sandboxes.images.blobs import Draft, max_image_bytes
from sandboxes.images.documents import (
    Content,
    Descriptor,
    Manifest,
    choose_platform,
    content_of,
    image_error,
    parse,
    require_image,
    resolve_manifest,
)
from sandboxes.images.work import Work
from sandboxes.registries.client import MAX_DOCUMENT_BYTES

MAX_MEMBERS = 5000


class _Saved(BaseModel):
    config: str = Field(alias="Config")
    layers: list[str] | None = Field(None, alias="Layers")


class _File(NamedTuple):
    path: Path
    digest: str
    size: int


def import_image(work: Work, archive: Path) -> Content:
    work.announce("Reading the archive.")
    files = _Files(work, archive)
    if files.has("index.json"):
        content = _read_oci_layout(files)
    elif files.has("manifest.json"):
        content = _read_docker_save(files)
    else:
        raise _not_an_image()

    for layer in {layer.digest: layer for layer in content.layers}.values():
        work.blobs.add(files.by_digest[layer.digest].path, layer.digest)
    return content


def _read_oci_layout(files: "_Files") -> Content:
    def read(descriptor: Descriptor) -> bytes:
        return files.read(files.blob(descriptor))

    top = choose_platform(parse(Manifest, files.read(files.named("index.json")), "index").manifests or [])
    resolved = resolve_manifest(read(top), read)
    require_image(resolved)
    content = content_of(read(resolved.config), resolved.layers, top.digest)
    for blob in resolved.layers:
        files.blob(blob)
    return content


def _read_docker_save(files: "_Files") -> Content:
    """This format has no manifest digest, so the image gets its configuration's, which Docker calls the image id."""
    images = parse(RootModel[list[_Saved]], files.read(files.named("manifest.json")), "manifest.json").root
    if len(images) != 1:
        raise image_error(f"The archive has {len(images)} images. Save only the one that you want.")
    configuration, layers = files.named(images[0].config), map(files.named, images[0].layers or ())
    blobs = [Descriptor(digest=layer.digest, size=layer.size) for layer in layers]
    return content_of(files.read(configuration), blobs, configuration.digest)


class _Files:
    """The archive's files. Each is saved under a name of our own, so no name in the archive is ever a path here."""

    def __init__(self, work: Work, path: Path) -> None:
        self._by_name: dict[str, _File] = {}
        self._links: dict[str, str] = {}
        try:
            with path.open("rb") as file:
                self._save_all(
                    Archive(file, most_bytes=max_image_bytes(), most_files=10**9), work.blobs.folder
                )
        except ArchiveError as error:
            raise image_error(f"The file {error}.") from None
        self.by_digest = {each.digest: each for each in self._by_name.values()}

    def has(self, name: str) -> bool:
        return name in self._by_name

    def named(self, name: str) -> _File:
        name = posixpath.normpath(name)
        if found := self._by_name.get(self._links.get(name, name)):
            return found
        raise image_error(f"The archive lacks {quoted(name, 100)}, which its image needs.")

    def blob(self, descriptor: Descriptor) -> _File:
        found = self.named(f"blobs/{descriptor.digest.replace(':', '/')}")
        if (found.digest, found.size) != (descriptor.digest, descriptor.size):
            raise image_error(
                f"The archive's {descriptor.digest} has the wrong digest or size, so it is damaged."
            )
        return found

    def read(self, file: _File) -> bytes:
        if file.size > MAX_DOCUMENT_BYTES:
            raise image_error(f"One of the image's documents is over {MAX_DOCUMENT_BYTES // 2**20} MiB.")
        return file.path.read_bytes()

    def _save_all(self, archive: Archive, folder: Path) -> None:
        for member in archive:
            if archive.files > MAX_MEMBERS:
                raise _not_an_image()
            name = posixpath.normpath(member.name[:1000])
            if member.issym() or member.islnk():
                folder_name = posixpath.dirname(name) if member.issym() else ""
                self._links[name] = posixpath.normpath(posixpath.join(folder_name, member.linkname[:1000]))
            elif member.isreg():
                draft = Draft(folder)
                for chunk in archive.content_of(member):
                    draft.write(chunk)
                self._by_name[name] = _File(draft.path, draft.close(), draft.size)


def _not_an_image() -> Exception:
    return image_error(
        "The file is not an image's archive. Make one with `docker save`, and not `docker export`."
    )
