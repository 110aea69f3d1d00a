"""The sweep by which a running portal makes itself known to a rotation of the secret key."""

from celery import shared_task

from common.encryption import lasting_keys
from portal.secret_key.checking import note_key_in_use


@shared_task
def confirm_key() -> None:
    """It fails, and so writes to the log, on a portal that was cut off during a rotation."""
    lasting_keys()
    note_key_in_use()
