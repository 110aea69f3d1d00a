"""A build's ADD of a URL."""

import email.utils
import hashlib
import http.client
import os
import shutil
import ssl
import urllib.parse
import urllib.request

from .errors import RequestError
from .layout import AUTHORITIES

SILENCE_SECONDS = 60


def tls_context() -> ssl.SSLContext:
    """As in Docker, the image needs no certificate authorities of its own."""
    (context := ssl.create_default_context()).load_verify_locations(AUTHORITIES)
    return context


def download(url: str, checksum: str, path: str) -> str:
    """Returns the file's name in the URL."""
    try:
        with (
            urllib.request.urlopen(url, timeout=SILENCE_SECONDS, context=tls_context()) as response,
            open(path, "w+b") as file,
        ):
            shutil.copyfileobj(response, file)
            is_whole = not response.length
            file.seek(0)
            digest = f"sha256:{hashlib.file_digest(file, 'sha256').hexdigest()}"
    except (OSError, ValueError, http.client.HTTPException) as error:
        raise RequestError(f"The download failed: {getattr(error, 'reason', error)}.") from None
    if not is_whole or checksum not in ("", digest):
        raise RequestError(
            f"The download has the digest {digest}, and is incomplete or not the one expected."
        )

    modified = email.utils.parsedate_tz(response.headers.get("Last-Modified", ""))
    os.utime(path, (0, email.utils.mktime_tz(modified) if modified else 0))
    os.chmod(path, 0o600)
    return os.path.basename(urllib.parse.unquote(urllib.parse.urlsplit(url).path)) or "download"
