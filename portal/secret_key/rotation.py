"""Moves the database from one secret key to another, in one transaction."""

import secrets
import time
from collections.abc import Iterator
from datetime import timedelta
from typing import Any

from allauth.mfa.models import Authenticator
from django.contrib.auth import HASH_SESSION_KEY, SESSION_KEY
from django.contrib.sessions.models import Session
from django.db import connection, transaction
from django.db.models import QuerySet

from common.encryption import can_decrypt, encrypt_with, read_lasting_keys, reencrypt
from common.models import KeyRecord
from portal.celery import SWEEPS
from portal.installation import Problem
from portal.secret_key.checking import record_key
from portal.secret_key.stored import (
    SECOND_FACTOR_KEYS,
    encrypted_fields,
    filled_rows,
    read_session,
    sign_session,
)
from workspaces.audit.log import audit_operator
from workspaces.auth.actors import Operator
from workspaces.models import User

BATCH_ROWS = 500
# A portal that has not confirmed its key for this long has stopped.
QUIET_FOR = timedelta(seconds=3 * SWEEPS["portal.sweeps.confirm_key"])


def refuse_while_a_portal_runs() -> None:
    """Watches for the key's last use to change, instead of comparing times, because machines' clocks may differ."""
    before, deadline = _last_use(), time.monotonic() + QUIET_FOR.total_seconds()
    while time.monotonic() < deadline:
        time.sleep(0.1)
        if _last_use() != before:
            raise Problem("Another portal is running on this database. Stop every portal, and try again.")


@transaction.atomic
def rotate_key(*, operator: Operator, old_key: str, new_key: str, leaked: bool = False) -> None:
    """With `leaked`, the SSH host key and the sessions are replaced too, because the old key exposes them."""
    _wait_for_writers()
    record = record_key(old_key)
    if not can_decrypt(record.encrypted_keys, old_key):
        raise Problem("The secret key has been replaced meanwhile. Nothing was changed.")
    if leaked:
        keys = read_lasting_keys(record.encrypted_keys, old_key)._replace(ssh=secrets.token_urlsafe(48))
        KeyRecord.objects.update(encrypted_keys=encrypt_with(keys._asdict(), old_key))
        Session.objects.all().delete()

    _reencrypt_columns(old_key, new_key)
    _reencrypt_second_factors(old_key, new_key)
    _sign_sessions(old_key, new_key)
    audit_operator(operator, None, "secret_key.rotate", record, leaked=leaked)


@transaction.atomic
def replace_lost_key(*, operator: Operator, new_key: str) -> None:
    """Records a new key. The values that the lost key encrypted stay in the database, unreadable."""
    _wait_for_writers()
    KeyRecord.objects.all().delete()
    Session.objects.all().delete()
    audit_operator(operator, None, "secret_key.replace_lost", record_key(new_key))


def _last_use() -> object:
    return KeyRecord.objects.values_list("used_at", flat=True).first()


def _wait_for_writers() -> None:
    """`encrypt` reads this table. A transaction that has encrypted a value ends first, and a later one fails."""
    with connection.cursor() as cursor:
        cursor.execute(f"LOCK TABLE {KeyRecord._meta.db_table} IN ACCESS EXCLUSIVE MODE")


def _reencrypt_columns(old_key: str, new_key: str) -> None:
    for field in encrypted_fields():
        for rows in _batches(filled_rows(field).only(field.name)):
            for row in rows:
                setattr(row, field.name, reencrypt(getattr(row, field.name), old_key, new_key))
            field.model._base_manager.bulk_update(rows, [field.name])


def _reencrypt_second_factors(old_key: str, new_key: str) -> None:
    for authenticators in _batches(Authenticator.objects.all()):
        for data in (authenticator.data for authenticator in authenticators):
            data |= {
                name: reencrypt(data[name], old_key, new_key) for name in SECOND_FACTOR_KEYS if name in data
            }
        Authenticator.objects.bulk_update(authenticators, ["data"])


def _sign_sessions(old_key: str, new_key: str) -> None:
    for sessions in _batches(Session.objects.all()):
        for session in sessions:
            if (data := read_session(session.session_data, old_key)) is None:
                continue
            # A session that a change of password has ended keeps its old hash, and so stays ended.
            user: Any = SESSION_KEY in data and User.objects.filter(pk=data[SESSION_KEY]).first()
            if user and data.get(HASH_SESSION_KEY) == user._get_session_auth_hash(old_key):
                data[HASH_SESSION_KEY] = user._get_session_auth_hash(new_key)
            session.session_data = sign_session(data, new_key)
        Session.objects.bulk_update(sessions, ["session_data"])


def _batches(rows: QuerySet[Any]) -> Iterator[list[Any]]:
    rows = remaining = rows.select_for_update().order_by("pk")
    while batch := list(remaining[:BATCH_ROWS]):
        yield batch
        remaining = rows.filter(pk__gt=batch[-1].pk)
