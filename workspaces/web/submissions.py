"""Makes it harmless to send a form twice.

Each form and button sends a random `submission` key, which changes only after a success. The first request with a
key does the work. A repeat of it, with the same content, waits for the first response and gets a copy.
"""

import time
from collections.abc import Callable
from datetime import timedelta

from django.db import connection
from django.http import HttpRequest, HttpResponse, HttpResponseBase
from django.utils import timezone

from common.encryption import decrypt, encrypt, keyed_digest
from common.errors import ApiError
from workspaces.models import IdempotentRequest

# A later request is a new one, for which the person's access is checked again.
REPEAT_WITHIN = timedelta(minutes=5)
WAIT_SECONDS = 60
_POLL_SECONDS = 0.1


def submission_secret(request: HttpRequest) -> str:
    """The random key that the form sent, if any."""
    return request.POST.get("submission", "")


def submission_key(request: HttpRequest, browser: str = "") -> str:
    """A digest of the person or else their `browser`, the key and all that was sent. Empty if no key was sent."""
    if not submission_secret(request):
        return ""
    content = [(name, values) for name, values in request.POST.lists() if name != "csrfmiddlewaretoken"]
    sender = browser or request.user.pk
    return keyed_digest("sandglass.submissions", (sender, request.get_full_path(), sorted(content)))


def respond_once(request: HttpRequest, view: Callable[[], HttpResponseBase]) -> HttpResponseBase:
    if not (digest := submission_key(request)):
        return view()

    # A response may hold a secret, so reading it back takes the key, which is not stored.
    key, record = submission_secret(request), IdempotentRequest.objects.filter(key_digest=digest)
    if earlier := _claim_or_wait(digest):
        return HttpResponse(**decrypt(earlier, also_under=key))

    try:
        response = view()
    except BaseException:
        record.delete()
        raise

    if isinstance(response, HttpResponse) and response.status_code < 400:
        copy = {"content": response.text, "status": response.status_code, "headers": dict(response.headers)}
        record.update(encrypted_answer=encrypt(copy, also_under=key))
    else:
        record.delete()
    return response


def _claim_or_wait(digest: str) -> str | None:
    """None if this request is the one to do the work, and otherwise the stored response of the one that did."""
    deadline = time.monotonic() + WAIT_SECONDS
    while time.monotonic() < deadline:
        record, is_new = IdempotentRequest.objects.get_or_create(key_digest=digest)
        if is_new:
            return None
        if record.created_at < timezone.now() - REPEAT_WITHIN:
            IdempotentRequest.objects.filter(key_digest=digest, created_at=record.created_at).delete()
            continue
        if record.encrypted_answer:
            return record.encrypted_answer
        connection.close()
        time.sleep(_POLL_SECONDS)
    raise ApiError("conflict", "This was sent already, and Sandglass is still working on it.")
