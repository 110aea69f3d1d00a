"""Serves the client's source as a package, so that whoever can reach the portal can install its own CLI."""

import functools
import importlib.util
import io
import tarfile
from pathlib import Path

from django.conf import settings
from django.http import FileResponse, HttpRequest

NAME = "sandglass-client"


def download(request: HttpRequest) -> FileResponse:
    return FileResponse(io.BytesIO(_archive()), as_attachment=True, filename=f"{NAME}.tar.gz")


@functools.cache
def _archive() -> bytes:
    # Found and not imported, since the server uses nothing of the client.
    spec = importlib.util.find_spec("sandglass")
    assert spec
    assert spec.origin
    package = Path(spec.origin).parent

    files = {name: settings.ASSETS / "client" / name for name in ("pyproject.toml", "README.md")}
    for path in [*package.rglob("*.py"), package / "py.typed"]:
        files[str(path.relative_to(package.parent))] = path

    with tarfile.open(fileobj=(packed := io.BytesIO()), mode="w:gz") as archive:
        for name, path in sorted(files.items()):
            member = tarfile.TarInfo(f"{NAME}/{name}")
            member.size, member.mtime = path.stat().st_size, int(path.stat().st_mtime)
            archive.addfile(member, io.BytesIO(path.read_bytes()))
    return packed.getvalue()
