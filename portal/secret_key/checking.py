"""Tells whether a secret key is the one that the database was written with."""

from collections.abc import Iterator

from allauth.mfa.models import Authenticator
from django.conf import settings
from django.contrib.sessions.models import Session
from django.db import connection
from django.utils import timezone

from common.encryption import LastingKeys, can_decrypt, encrypt_with
from common.models import KeyRecord
from portal import environment
from portal.installation import Problem
from portal.secret_key.stored import SECOND_FACTOR_KEYS, encrypted_fields, filled_rows, read_session
from workspaces.models import IdempotentRequest


def key_matches_database(key: str) -> bool:
    """Whether the database was written with `key`. This changes nothing, and works before migrations have run.

    If the database has no key record yet, decrypting one stored value is enough. Any key fits an empty database.
    """
    if not key:
        return False

    columns = _existing_columns()
    if (KeyRecord._meta.db_table, "sealed_keys") in columns and (record := KeyRecord.objects.first()):
        return can_decrypt(record.encrypted_keys, key)

    has_failed = False
    for opens in _try_on_stored_values(key, columns):
        if opens:
            return True
        has_failed = True
    return not has_failed


def refuse_wrong_key(key: str) -> None:
    if key_matches_database(key):
        return

    installation = settings.INSTALLATION
    if key_matches_database(installation.remembered("next_secret_key")):
        raise Problem("A rotation of the secret key was interrupted. Finish it: sandglass-server rotate-key")

    file = installation.portal / "secret_key"
    if key_matches_database(installation.remembered("secret_key")):
        raise Problem(
            f"SANDGLASS_SECRET_KEY is not this database's key. The right key is in {file}. Unset the variable."
        )

    for earlier in installation.portal.glob("secret_key.until-*"):
        if key_matches_database(installation.remembered(earlier.name)):
            raise Problem(
                f"This database is from before a rotation of the secret key. Its key is in {earlier}."
            )

    source = "SANDGLASS_SECRET_KEY" if environment.text("SANDGLASS_SECRET_KEY") else file
    raise Problem(
        f"The secret key in {source} is not the one that this database is encrypted with. Nothing was changed.\n"
        "Set SANDGLASS_SECRET_KEY to the right one. If that is lost for good: sandglass-server rotate-key --lost"
    )


def record_key(key: str) -> KeyRecord:
    """Returns the key record, and creates it if it is missing. The caller must have checked that the key fits."""
    first = encrypt_with(LastingKeys(digests=key, ssh=key)._asdict(), key)
    return KeyRecord.objects.get_or_create(defaults={"encrypted_keys": first})[0]


def note_key_in_use() -> None:
    """Records that a portal is using the key. `rotate-key` refuses to run while any portal keeps doing this."""
    KeyRecord.objects.update(used_at=timezone.now())


def _existing_columns() -> set[tuple[str, str]]:
    with connection.cursor() as cursor:
        cursor.execute(
            "SELECT table_name, column_name FROM information_schema.columns"
            " WHERE table_schema = ANY(current_schemas(false))"
        )
        return set(cursor.fetchall())


def _try_on_stored_values(key: str, columns: set[tuple[str, str]]) -> Iterator[bool]:
    for field in encrypted_fields():
        # The stored response of an idempotent request cannot be decrypted with the secret key alone.
        if field.model is not IdempotentRequest and (field.model._meta.db_table, field.column) in columns:
            for encrypted in filled_rows(field).values_list(field.name, flat=True):
                yield can_decrypt(encrypted, key)

    if (Authenticator._meta.db_table, "data") in columns:
        for data in Authenticator.objects.values_list("data", flat=True):
            yield from (can_decrypt(data[name], key) for name in SECOND_FACTOR_KEYS if name in data)

    if (Session._meta.db_table, "session_data") in columns:
        for signed in Session.objects.values_list("session_data", flat=True):
            yield read_session(signed, key) is not None
