"""Carries a sign-in from the portal to a preview's own origin, as OAuth would.

The preview gives the browser a random cookie, and sends it to the portal with that cookie's hash. The portal sends it
back with a short-lived code, which only that browser can exchange for a pass. A pass is a cookie for one preview. It
refers to the portal's session, and so ends with it.
"""

import contextlib
import time
from urllib.parse import urlencode

from django.conf import settings
from django.urls import reverse

from common.encryption import decrypt_with, encrypt_with
from sandboxes.previews.addresses import Address
from workspaces.auth.digests import digest_of

RETURN_PATH = "/.sandglass/sign-in"
CODE_SECONDS = 60
MAX_PATH_CHARACTERS = 3000


def portal_url(address: Address, nonce: str, path: str) -> str:
    query = {"state": digest_of(nonce), "next": path if len(path) <= MAX_PATH_CHARACTERS else "/"}
    return f"{settings.PUBLIC_URL}{reverse('preview_sign_in', args=address)}?{urlencode(query)}"


def return_url(address: Address, session_key: str, state: str, path: str) -> str:
    if not state:
        return address.url
    is_plain = (
        path.startswith("/") and path.isascii() and path.isprintable() and len(path) <= MAX_PATH_CHARACTERS
    )
    content = [session_key, path if is_plain else "/", time.time() + CODE_SECONDS]
    return f"{address.origin}{RETURN_PATH}?{encrypt_with(content, settings.SECRET_KEY, _purpose(address, state))}"


def redeem(address: Address, code: str, nonce: str) -> tuple[str, str] | None:
    """Returns the pass, and the path that the visitor had asked for."""
    with contextlib.suppress(ValueError):
        session_key, path, until = decrypt_with(
            code, settings.SECRET_KEY, _purpose(address, digest_of(nonce))
        )
        if nonce and time.time() < until:
            return encrypt_with(session_key, settings.SECRET_KEY, _purpose(address)), path
    return None


def session_key_in(address: Address, preview_pass: str) -> str | None:
    with contextlib.suppress(ValueError):
        return str(decrypt_with(preview_pass, settings.SECRET_KEY, _purpose(address)))
    return None


def _purpose(address: Address, state: str = "") -> str:
    return f"preview {address.sandbox_id} {address.port} {state}"
