"""Encrypts what must be stored and read back but never shown, and makes all else that comes from the secret key.

A field that holds such a value has a name that begins with `encrypted`, by which a rotation of the key finds it.
The older of these fields keep their first column names, since the key is checked before a database is migrated.
"""

import base64
import json
from typing import Any, NamedTuple

from cryptography.fernet import Fernet, InvalidToken
from django.conf import settings
from django.utils.crypto import salted_hmac

from common.errors import ApiError
from common.models import KeyRecord

# After this prefix comes encrypted JSON.
_VALUE = "1:"
# After this one comes an encrypted value, encrypted again. A rotation replaces the outer layer alone.
_WRAPPED = "2:"


class LastingKeys(NamedTuple):
    """Keys for what cannot be encrypted anew. Each begins as the first secret key, and outlasts rotations."""

    digests: str
    ssh: str


def encrypt(value: Any, *, also_under: str = "") -> str:
    """With `also_under`, reading it back takes that text as well as the secret key. It queries the database."""
    # This also refuses a process whose key has been replaced, since nobody could read what it stored.
    lasting = lasting_keys()
    if also_under:
        return _wrap(encrypt_with(value, lasting.digests, also_under), settings.SECRET_KEY)
    return encrypt_with(value, settings.SECRET_KEY)


def decrypt(encrypted: str, *, also_under: str = "") -> Any:
    """It queries the database only with `also_under`."""
    inner_key = lasting_keys().digests if also_under else settings.SECRET_KEY
    try:
        return _decrypt(_unwrap(encrypted, settings.SECRET_KEY), inner_key, also_under)
    except InvalidToken:
        message = "A stored secret cannot be read, because it was encrypted with another secret key."
        raise ApiError("internal", f"{message} Tell the operator.") from None


def keyed_digest(purpose: str, value: object) -> str:
    """A digest to store, from which nobody without the secret key can guess the value. It queries the database."""
    return salted_hmac(purpose, ascii(value), lasting_keys().digests, algorithm="sha256").hexdigest()


def lasting_keys() -> LastingKeys:
    """Refuses if this process has another secret key than the database."""
    encrypted = KeyRecord.objects.values_list("encrypted_keys", flat=True).first()
    if encrypted is None:
        return LastingKeys(settings.SECRET_KEY, settings.SECRET_KEY)
    try:
        return read_lasting_keys(encrypted, settings.SECRET_KEY)
    except InvalidToken:
        message = "This server's secret key is not the installation's. The operator sets it in SANDGLASS_SECRET_KEY."
        raise ApiError("unavailable", message) from None


def read_lasting_keys(encrypted: str, key: str) -> LastingKeys:
    return LastingKeys(**_decrypt(encrypted, key))


def encrypt_with(value: Any, key: str, also_under: str = "") -> str:
    return _VALUE + _cipher(key, also_under).encrypt(json.dumps(value).encode()).decode()


def can_decrypt(encrypted: str, key: str) -> bool:
    """Whether the key opens the outermost layer."""
    try:
        _cipher(key).decrypt(encrypted[len(_VALUE) :])
    except InvalidToken:
        return False
    return True


def reencrypt(encrypted: str, old_key: str, new_key: str) -> str:
    """A value that the old key does not open by itself, as with `also_under`, is wrapped as it is."""
    if not can_decrypt(encrypted, old_key):
        return _wrap(encrypted, new_key)
    if encrypted.startswith(_WRAPPED):
        return _wrap(_unwrap(encrypted, old_key), new_key)
    return encrypt_with(_decrypt(encrypted, old_key), new_key)


def _decrypt(encrypted: str, key: str, also_under: str = "") -> Any:
    return json.loads(_cipher(key, also_under).decrypt(encrypted.removeprefix(_VALUE)))


def _wrap(encrypted: str, key: str) -> str:
    return _WRAPPED + _cipher(key).encrypt(encrypted.encode()).decode()


def _unwrap(encrypted: str, key: str) -> str:
    if not encrypted.startswith(_WRAPPED):
        return encrypted
    return _cipher(key).decrypt(encrypted.removeprefix(_WRAPPED)).decode()


def _cipher(key: str, also_under: str = "") -> Fernet:
    label = f"key{also_under!a}" if also_under else "key"
    derived = salted_hmac("sandglass.sealing", label, key, algorithm="sha256").digest()
    return Fernet(base64.urlsafe_b64encode(derived))
