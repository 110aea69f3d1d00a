"""Decides how the Files tab shows one file: as an image, in the editor, or not at all."""

import base64
import hashlib
import posixpath
from typing import Any

from sandboxes.files.downloads import open_download, read_up_to
from sandboxes.files.forms import EditFileForm
from sandboxes.models import Sandbox
from workspaces.auth.actors import Actor

MAX_TEXT_BYTES = 1024 * 1024
MAX_IMAGE_BYTES = 8 * 1024 * 1024

_IMAGES = {".png": "png", ".jpg": "jpeg", ".jpeg": "jpeg", ".gif": "gif", ".webp": "webp", ".svg": "svg+xml"}


def preview(*, actor: Actor, sandbox: Sandbox, path: str, size: int) -> dict[str, Any]:
    """Returns the template's context: `image`, `editor`, or `why_not`."""
    image_type = _IMAGES.get(posixpath.splitext(path)[1].lower())
    limit = MAX_IMAGE_BYTES if image_type else MAX_TEXT_BYTES
    download = open_download(actor=actor, sandbox=sandbox, path=path, is_viewing=True)
    # The file may have grown since its size was read.
    data = read_up_to(download, limit) if size <= limit else None

    if data is None:
        return {"why_not": f"This file is over {limit // 2**20} MiB, so it is not shown here."}
    if image_type:
        return {"image": f"data:image/{image_type};base64,{base64.b64encode(data).decode()}"}
    if b"\0" in data:
        return {"why_not": "This file is not text."}
    return _editor(data)


def _editor(data: bytes) -> dict[str, Any]:
    text = data.decode(errors="replace")
    crlf = "\r\n" in text
    # A browser would change other encodings and mixed line ends, so such a file is read-only.
    is_editable = text.replace("\r", "").replace("\n", "\r\n" if crlf else "\n").encode() == data

    form = EditFileForm(initial={"text": text, "digest": hashlib.sha256(data).hexdigest(), "crlf": crlf})
    form.fields["text"].widget.attrs["readonly"] = not is_editable
    return {"editor": form, "is_editable": is_editable}
