"""Layers and images that tests make for themselves."""

import fcntl
import functools
import gzip
import hashlib
import io
import json
import subprocess
import tarfile
import tempfile
import uuid
from pathlib import Path

from hypervisor.protocol.messages import ImageSpec, Layer
from hypervisor.runtime import apt_sources
from hypervisor.runtime.build import ensure_runtime
from hypervisor.runtime.recipe import SUITE, Recipe
from hypervisor.runtime.store import RuntimeStore

MANIFEST = "application/vnd.oci.image.manifest.v1+json"
INDEX = "application/vnd.oci.image.index.v1+json"
PEOPLE = {
    "etc/passwd": "root:x:0:0:root:/root:/bin/sh\napp:x:1001:1001::/home/app:/bin/sh\nguest:x:1002:1002::/:/bin/sh\n",
    "etc/group": "root:x:0:\napp:x:1001:\nstaff:x:50:app\n",
}


def digest_of(data):
    return f"sha256:{hashlib.sha256(data).hexdigest()}"


def entry(content=b"", **attributes):
    return {"content": content, **attributes}


def folder(**attributes):
    return entry(type=tarfile.DIRTYPE, **{"mode": 0o755} | attributes)


def symlink(target):
    return entry(type=tarfile.SYMTYPE, linkname=target)


def hard_link(target):
    return entry(type=tarfile.LNKTYPE, linkname=target)


def tar_of(files):
    """`files` maps each name to its text, its bytes, or an `entry`."""
    with tarfile.open(fileobj=(packed := io.BytesIO()), mode="w") as archive:
        for name, value in files.items():
            attributes = dict(value) if isinstance(value, dict) else entry(value)
            content = attributes.pop("content")
            content = content.encode() if isinstance(content, str) else content
            member = tarfile.TarInfo(name)
            for key, each in ({"size": len(content)} | attributes).items():
                setattr(member, key, each)
            archive.addfile(member, io.BytesIO(content))
    return packed.getvalue()


@functools.cache
def busybox_layer():
    """Debian's static busybox, with no libc and no /etc."""
    program = ensure_runtime(RuntimeStore(), Recipe()).boot / "busybox"
    names = set(subprocess.check_output([program, "--list"], text=True).split()) - {"busybox"}
    links = {f"bin/{name}": symlink("busybox") for name in sorted(names)}
    return tar_of({"bin/busybox": entry(program.read_bytes(), mode=0o755), **links})


class OciImage:
    """A manifest with its blobs. Each layer is a tar, or the files for one."""

    kind = "application/vnd.oci.image.config.v1+json"

    def __init__(self, *layers, architecture="amd64", **settings):
        tars = [tar_of(layer) if isinstance(layer, dict) else layer for layer in layers]
        self.blobs = {}
        self.layers = [
            Layer(diff_id=digest_of(tar), **self.add(gzip.compress(tar, 1, mtime=0))) for tar in tars
        ]
        self.config = {"architecture": architecture, "os": "linux", "config": settings}

    def add(self, blob):
        self.blobs[digest_of(blob)] = blob
        return {"digest": digest_of(blob), "size": len(blob)}

    @property
    def manifest(self):
        root = {"rootfs": {"type": "layers", "diff_ids": [layer.diff_id for layer in self.layers]}}
        config = self.add(json.dumps(self.config | root).encode())
        kind = {"mediaType": "application/vnd.oci.image.layer.v1.tar+gzip"}
        document = {
            "schemaVersion": 2,
            "mediaType": MANIFEST,
            "config": {"mediaType": self.kind, **config},
            "layers": [kind | layer.model_dump(exclude={"diff_id"}) for layer in self.layers],
        }
        return json.dumps(document).encode()

    def archive(self):
        """An OCI archive."""
        index = {"schemaVersion": 2, "manifests": [{"mediaType": MANIFEST, **self.add(self.manifest)}]}
        blobs = {f"blobs/{digest.replace(':', '/')}": blob for digest, blob in self.blobs.items()}
        return tar_of(
            {"oci-layout": '{"imageLayoutVersion": "1.0.0"}', "index.json": json.dumps(index), **blobs}
        )

    def send_to(self, client, workspace_id=uuid.UUID(int=1), max_bytes=2**33):  # noqa: B008
        """Delivers the image as a portal does, and returns the host's id for it."""
        spec = ImageSpec(workspace_id=workspace_id, layers=self.layers)
        with tempfile.TemporaryDirectory() as name:
            for digest, blob in self.blobs.items():
                Path(name, digest).write_bytes(blob)
            client.send_image(spec, Path(name).joinpath, max_bytes=max_bytes)
        return spec.id


def busybox(*layers, **settings):
    return OciImage(busybox_layer(), *layers, **settings)


@functools.cache
def debian_layer(*packages):
    """Debian's essential packages and these, from mmdebstrap. Later runs reuse the archive."""
    path = Path(tempfile.gettempdir(), f"sandglass-{'-'.join((SUITE, *packages))}.tar")
    with path.with_suffix(".lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not path.exists():
            options = [f"--aptopt={option}" for option in apt_sources.apt_options()]
            options += ["--dpkgopt=force-unsafe-io", "--dpkgopt=path-exclude=/usr/share/locale/*"]
            options += ["--quiet", "--variant=essential", *(f"--include={name}" for name in packages)]
            draft = path.with_suffix(".draft.tar")
            subprocess.run(["mmdebstrap", *options, SUITE, draft, *apt_sources.source_lines()], check=True)
            draft.rename(path)
    return path.read_bytes()


def feature(metadata, script):
    """A dev container's Feature, as it is published."""
    artifact = OciImage({"./devcontainer-feature.json": json.dumps(metadata), "./install.sh": script})
    artifact.kind = "application/vnd.devcontainers"
    return artifact


def bomb():
    """Two GiB of zeros, in a blob of two MiB."""
    header = tarfile.TarInfo("zeros")
    header.size = 2**31
    blob = gzip.compress(header.tobuf()) + gzip.compress(bytes(2**24)) * 128
    image = OciImage()
    image.layers = [Layer(diff_id=digest_of(b""), **image.add(blob))]
    return image
