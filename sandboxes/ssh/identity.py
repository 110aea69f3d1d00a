"""The gateway's host key, which comes from the secret key and so is the same on every portal and after a restore."""

from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey
from cryptography.hazmat.primitives.serialization import Encoding, NoEncryption, PrivateFormat, PublicFormat
from django.utils.crypto import salted_hmac


def private_key() -> bytes:
    return _key().private_bytes(Encoding.PEM, PrivateFormat.OpenSSH, NoEncryption())


def public_key() -> str:
    return _key().public_key().public_bytes(Encoding.OpenSSH, PublicFormat.OpenSSH).decode()


def _key() -> Ed25519PrivateKey:
    return Ed25519PrivateKey.from_private_bytes(
        salted_hmac("sandglass.ssh", "host key", algorithm="sha256").digest()
    )
