"""The database's record of the secret key."""

from django.db import models
from django.utils import timezone


class KeyRecord(models.Model):
    """A single row that is encrypted with the secret key, so that a process can check that it has the right key."""

    id = models.SmallIntegerField(primary_key=True, default=1)
    # The keys of `common.encryption.LastingKeys`.
    encrypted_keys = models.TextField(db_column="sealed_keys")
    # When a running portal last confirmed that it has the key.
    used_at = models.DateTimeField(default=timezone.now)

    class Meta:
        constraints = [models.CheckConstraint(condition=models.Q(id=1), name="one_key_record")]

    def __str__(self) -> str:
        return "the secret key"
