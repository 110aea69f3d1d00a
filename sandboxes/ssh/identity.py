"""The gateway's host key. It is the same on every portal, after a restore, and after a rotation of the secret key."""

from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey
from cryptography.hazmat.primitives.serialization import Encoding, NoEncryption, PrivateFormat, PublicFormat
from django.utils.crypto import salted_hmac

from common.encryption import lasting_keys


def private_key() -> bytes:
    return _key().private_bytes(Encoding.PEM, PrivateFormat.OpenSSH, NoEncryption())


def public_key() -> str:
    return _key().public_key().public_bytes(Encoding.OpenSSH, PublicFormat.OpenSSH).decode()


def _key() -> Ed25519PrivateKey:
    seed = salted_hmac("sandglass.ssh", "host key", lasting_keys().ssh, algorithm="sha256")
    return Ed25519PrivateKey.from_private_bytes(seed.digest())
