"""Encrypts what must be stored and read back but never shown, under a key derived from the secret key."""

import base64
import json
from typing import Any

from cryptography.fernet import Fernet, InvalidToken
from django.conf import settings
from django.utils.crypto import salted_hmac

from workspaces.refusals import Refusal

_VERSION = "1:"


def seal(value: Any) -> str:
    return _VERSION + _cipher().encrypt(json.dumps(value).encode()).decode()


def unseal(sealed: str) -> Any:
    try:
        return json.loads(_cipher().decrypt(sealed.removeprefix(_VERSION)))
    except InvalidToken:
        message = "A stored secret cannot be read, because the secret key has changed. Ask the operator to restore it."
        raise Refusal("internal", message) from None


def _cipher() -> Fernet:
    key = salted_hmac("sandglass.sealing", "key", settings.SECRET_KEY, algorithm="sha256").digest()
    return Fernet(base64.urlsafe_b64encode(key))
