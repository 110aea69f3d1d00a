"""Makes a route that creates or adds something safe to retry.

Sandboxes, snapshots and commands do not use this module, since they store their own idempotency keys.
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

# A request that has stored no response after this long has died, and its key can be used again.
ABANDONED_AFTER = timedelta(minutes=5)


def creates(view: Callable[..., BaseModel]) -> Callable[..., Status[Any]]:
    return happens_once(view, status=201)


def happens_once(view: Callable[..., BaseModel], *, status: int = 200) -> Callable[..., Status[Any]]:
    """Makes a view idempotent. The view takes `key: IdempotencyKey`.

    A response may hold a secret, so it is also encrypted with the idempotency key, which is not stored.

    Put `transaction.atomic` around this decorator, unless the view contacts another system. The created object and
    the stored response are then committed together or not at all.
    """

    @functools.wraps(view)
    def idempotent_view(request: ApiRequest, **arguments: Any) -> Status[Any]:
        if not (key := arguments["key"]):
            return Status(status, view(request, **arguments))

        actor = request.auth
        request_digest = _digest((actor.workspace.id, request.path, request.body))
        digest = _digest((actor.token_id, key))
        unanswered = IdempotentRequest.objects.filter(key_digest=digest, encrypted_answer="")
        unanswered.filter(created_at__lt=timezone.now() - ABANDONED_AFTER).delete()
        record, is_new = IdempotentRequest.objects.get_or_create(
            key_digest=digest, defaults={"request_digest": request_digest}
        )
        if not is_new:
            return Status(status, _stored_response(record, request_digest, key))

        try:
            result = view(request, **arguments)
        except ApiError:
            record.delete()
            raise
        record.encrypted_answer = encrypt(result.model_dump(mode="json"), also_under=key)
        record.save()
        return Status(status, result)

    return idempotent_view


def _stored_response(record: IdempotentRequest, request_digest: str, key: str) -> Any:
    if record.request_digest != request_digest:
        raise ApiError("conflict", "That Idempotency-Key was used for a different request. Use a new key.")
    if not record.encrypted_answer:
        message = (
            "A request with that Idempotency-Key has not finished. Repeat it in a while, or use a new key."
        )
        raise ApiError("conflict", message)
    return decrypt(record.encrypted_answer, also_under=key)


def _digest(value: object) -> str:
    return keyed_digest("sandglass.idempotency", value)
