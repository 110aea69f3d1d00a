"""Encrypts stored secrets, and computes the digests that depend on the secret key.

The name of a field that holds an encrypted value begins with `encrypted`, which is how key rotation finds the field.
The older of these fields keep their original column names, since the key is checked before the database is migrated.
"""

import base64
import json
from typing import Any, NamedTuple

from cryptography.fernet import Fernet, InvalidToken
from django.conf import settings
from django.utils.crypto import salted_hmac

from common.errors import ApiError
from common.models import KeyRecord

# The prefix of encrypted JSON.
_VALUE = "1:"
# The prefix of a value that is encrypted twice. Key rotation replaces only the outer layer.
_WRAPPED = "2:"


class LastingKeys(NamedTuple):
    """Keys for data that cannot be re-encrypted. Each starts as the first secret key, and survives key rotations."""

    digests: str
    ssh: str


def encrypt(value: Any, *, also_under: str = "") -> str:
    """Encrypts a value.

    With `also_under`, decrypting needs that text as well as the secret key. Queries the database.
    """
    # This also fails in a process whose key has been replaced, since nobody could decrypt what that process stored.
    lasting = lasting_keys()
    if also_under:
        return _wrap(encrypt_with(value, lasting.digests, also_under), settings.SECRET_KEY)
    return encrypt_with(value, settings.SECRET_KEY)


def decrypt(encrypted: str, *, also_under: str = "") -> Any:
    """Decrypts a value. Queries the database only if `also_under` is given."""
    inner_key = lasting_keys().digests if also_under else settings.SECRET_KEY
    try:
        return _decrypt(_unwrap(encrypted, settings.SECRET_KEY), inner_key, also_under)
    except InvalidToken:
        message = "A stored secret cannot be read, because it was encrypted with another secret key."
        raise ApiError("internal", f"{message} Tell the operator.") from None


def decrypt_unless_lost(encrypted: str) -> dict[str, Any]:
    """For describing a thing or saving it anew, which a lost key must not prevent. To use the thing, call `decrypt`."""
    if not encrypted:
        return {}
    try:
        return dict(decrypt(encrypted))
    except ApiError:
        # This raises an error if the value is sound, and it is this process that has the wrong key.
        lasting_keys()
        return {}


def keyed_digest(purpose: str, value: object) -> str:
    """Returns a digest from which nobody can guess the value without the secret key. Queries the database."""
    return salted_hmac(purpose, ascii(value), lasting_keys().digests, algorithm="sha256").hexdigest()


def lasting_keys() -> LastingKeys:
    """Raises an error if this process's secret key is not the key that the database was encrypted with."""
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


def decrypt_with(encrypted: str, key: str, also_under: str = "") -> Any:
    """For a value that a client has carried. Raises `ValueError` unless `encrypt_with` made it with the same keys."""
    try:
        return _decrypt(encrypted, key, also_under)
    except InvalidToken:
        raise ValueError("The value cannot be decrypted.") from None


def can_decrypt(encrypted: str, key: str) -> bool:
    """Returns whether the key decrypts the outermost layer."""
    try:
        _cipher(key).decrypt(encrypted[len(_VALUE) :])
    except InvalidToken:
        return False
    return True


def reencrypt(encrypted: str, old_key: str, new_key: str) -> str:
    """Moves a value to a new key.

    A value that the old key alone cannot decrypt, as with `also_under`, is wrapped whole.
    """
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
