"""Serves the client's source as a package, so that anyone who can reach the portal can install the matching CLI."""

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
    # The package is located without importing it, since the server uses none of the client's code.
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
