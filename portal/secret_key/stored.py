"""Finds the values in the database that are encrypted or signed with the secret key."""

from __future__ import annotations

from typing import Any

from django.apps import apps
from django.contrib.sessions.backends.db import SessionStore
from django.core import signing
from django.db import models

# The keys of an authenticator's `data` whose values allauth encrypts: an app's secret, and recovery codes' seed.
SECOND_FACTOR_KEYS = ("secret", "seed")


def encrypted_fields() -> list[models.Field[Any, Any]]:
    return [
        field
        for model in apps.get_models()
        for field in model._meta.local_fields
        if field.name.startswith("encrypted")
    ]


def filled_rows(field: models.Field[Any, Any]) -> models.QuerySet[Any]:
    return field.model._base_manager.filter(**{f"{field.name}__gt": ""}).order_by()


def read_session(signed: str, key: str) -> dict[str, Any] | None:
    """Returns the session's data, or None if `key` did not sign it."""
    try:
        return dict(signing.loads(signed, key, salt=SessionStore().key_salt))
    except signing.BadSignature:
        return None


def sign_session(data: dict[str, Any], key: str) -> str:
    return signing.dumps(data, key, salt=SessionStore().key_salt, compress=True)
