"""Hashes the secrets that identify people, which are never stored as they are."""

import hashlib


def digest_of(secret: str) -> str:
    # The secrets are long and random, so a fast hash is enough.
    return hashlib.sha256(secret.encode(errors="replace")).hexdigest()
