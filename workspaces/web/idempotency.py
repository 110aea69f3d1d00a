"""Makes a route that creates something safe to repeat.

Sandboxes, snapshots and commands remember their keys themselves.
"""

import functools
from collections.abc import Callable
from datetime import timedelta
from typing import Any

from django.utils import timezone
from ninja import Status
from pydantic import BaseModel

from common.encryption import decrypt, encrypt, keyed_digest
from common.errors import ApiError
from workspaces.models import IdempotentRequest
from workspaces.web.api import ApiRequest

# By then a request that has left no answer has died, and its key is free again.
ABANDONED_AFTER = timedelta(minutes=5)


def creates(view: Callable[..., BaseModel]) -> Callable[..., Status[Any]]:
    """The view takes `key: IdempotencyKey`, and its document is the answer, with status 201.

    An answer may hold a secret, so it is encrypted under the key too, which is not stored.
    Put `transaction.atomic` around this unless the view sends something out. What it creates then exists only
    together with its answer, whatever fails.
    """

    @functools.wraps(view)
    def once(request: ApiRequest, **arguments: Any) -> Status[Any]:
        if not (key := arguments["key"]):
            return Status(201, view(request, **arguments))

        actor = request.auth
        asked = _digest((actor.workspace.id, request.path, request.body))
        digest = _digest((actor.token and actor.token.id, key))
        unanswered = IdempotentRequest.objects.filter(key_digest=digest, encrypted_answer="")
        unanswered.filter(created_at__lt=timezone.now() - ABANDONED_AFTER).delete()
        record, is_new = IdempotentRequest.objects.get_or_create(
            key_digest=digest, defaults={"request_digest": asked}
        )
        if not is_new:
            return Status(201, _earlier_answer(record, asked, key))

        try:
            document = view(request, **arguments)
        except ApiError:
            record.delete()
            raise
        record.encrypted_answer = encrypt(document.model_dump(mode="json"), also_under=key)
        record.save()
        return Status(201, document)

    return once


def _earlier_answer(record: IdempotentRequest, asked: str, key: str) -> Any:
    if record.request_digest != asked:
        raise ApiError("conflict", "That Idempotency-Key was used for a different request. Use a new key.")
    if not record.encrypted_answer:
        message = (
            "A request with that Idempotency-Key has not finished. Repeat it in a while, or use a new key."
        )
        raise ApiError("conflict", message)
    return decrypt(record.encrypted_answer, also_under=key)


def _digest(value: object) -> str:
    return keyed_digest("sandglass.idempotency", value)
