"""The public SSH keys on a user's account."""

import base64
import hashlib
import re
from uuid import UUID

from cryptography.exceptions import UnsupportedAlgorithm
from cryptography.hazmat.primitives.asymmetric.rsa import RSAPublicKey
from cryptography.hazmat.primitives.serialization import load_ssh_public_key
from django.db import transaction
from django.db.models import QuerySet
from django.utils import timezone

from common.errors import ApiError
from workspaces.audit.log import audit_credential
from workspaces.auth.actors import AnyActor
from workspaces.auth.dependents import expiry_capped_by, lock_credentials_and_recheck_token
from workspaces.auth.revocation import announce_revocation
from workspaces.auth.roles import Ability
from workspaces.models import ApiToken, SshKey

MAX_KEYS = 100
MAX_CHARACTERS = 20_000

_KIND = re.compile(r"(?:sk-)?(?:ssh-(?:ed25519|rsa)|ecdsa-sha2-nistp(?:256|384|521))(?:@openssh\.com)?(?=\s)")


def visible_keys(actor: AnyActor) -> QuerySet[SshKey]:
    actor.require(Ability.MANAGE_ACCOUNT)
    return actor.user.ssh_keys.order_by("created_at")


@transaction.atomic
def add_key(*, actor: AnyActor, text: str) -> SshKey:
    actor.require(Ability.MANAGE_ACCOUNT)
    kind, blob, comment = parse_key(text)
    lock_credentials_and_recheck_token(actor)

    fingerprint = "SHA256:" + base64.b64encode(hashlib.sha256(blob).digest()).decode().rstrip("=")
    details = {
        "user": actor.user,
        "name": comment or kind,
        "public_key": f"{kind} {base64.b64encode(blob).decode()}",
    }
    key, is_new = SshKey.objects.get_or_create(fingerprint=fingerprint, defaults=details)
    if key.user_id != actor.user.pk:
        raise ApiError("conflict", "That key is on another account. Make a new one with `ssh-keygen`.")
    if actor.user.ssh_keys.count() > MAX_KEYS:
        raise ApiError("conflict", f"You have {MAX_KEYS} keys, the most there can be. Remove one first.")

    is_renewed, proofs = is_new or _should_renew(key, actor.token), sorted({*key.proofs, *actor.proofs})
    if is_renewed:
        key.token, key.expires_at = actor.token, expiry_capped_by(actor.token, None)
    if is_renewed or proofs != key.proofs:
        key.proofs = proofs
        key.save(update_fields=["token", "expires_at", "proofs"])
        _audit(actor, "ssh_key.add", key)
    return key


@transaction.atomic
def remove_key(*, actor: AnyActor, key_id: UUID) -> SshKey:
    if (key := visible_keys(actor).filter(id=key_id).first()) is None:
        raise ApiError(
            "not_found", "You have no such key.", api_advice="`sandglass ssh-keys list` shows yours."
        )
    _audit(actor, "ssh_key.remove", key)
    announce_revocation()
    SshKey.objects.filter(id=key.id).delete()
    return key


def usable_key(fingerprint: str) -> SshKey:
    keys = SshKey.objects.filter(fingerprint=fingerprint, user__is_active=True)
    if key := keys.exclude(expires_at__lte=timezone.now()).select_related("user").first():
        return key
    raise ApiError("unauthorized", "That key has expired, or is on no account any more.")


def _audit(actor: AnyActor, action: str, key: SshKey) -> None:
    audit_credential(actor, action, key, fingerprint=key.fingerprint)


def _should_renew(key: SshKey, token: ApiToken | None) -> bool:
    """Returns whether adding an existing key again should renew it.

    A key that was added on the Account page never becomes dependent on a token.
    """
    if token is None:
        return key.token_id is not None
    return key.expires_at is not None and (token.expires_at is None or token.expires_at > key.expires_at)


def parse_key(text: str) -> tuple[str, bytes, str]:
    """Mail and chat can break the long line anywhere, so words are joined until they form a whole key."""
    if "PRIVATE KEY" in text or "PuTTY-User-Key" in text:
        raise ApiError(
            "invalid", "That is a private key, and it was not stored. Give the file that ends in .pub."
        )
    if len(text) > MAX_CHARACTERS or len(kinds := list(_KIND.finditer(text))) != 1:
        raise ApiError(
            "invalid", "Give one public key, which begins like `ssh-ed25519 AAAA`. RSA and ECDSA work too."
        )

    kind, words = kinds[0][0], text[kinds[0].end() :].split()
    for count in range(1, min(len(words), 100) + 1):
        encoded = "".join(words[:count])
        try:
            key, blob = (
                load_ssh_public_key(f"{kind} {encoded}".encode()),
                base64.b64decode(encoded, validate=True),
            )
        except (ValueError, UnsupportedAlgorithm):
            continue
        if isinstance(key, RSAPublicKey) and key.key_size < 2048:
            raise ApiError(
                "invalid", "An RSA key needs 2048 bits or more. Make a new one with `ssh-keygen -t ed25519`."
            )
        return kind, blob, "".join(filter(str.isprintable, " ".join(words[count:])))[:100]
    raise ApiError("invalid", "That key is damaged or cut short. Copy the whole of the .pub file.")
