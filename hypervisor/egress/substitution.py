"""Puts secrets into a request's headers."""

import base64
import binascii
import contextlib
from collections.abc import Sequence

from hypervisor.protocol.http_relay import Headers
from hypervisor.protocol.messages import BoundSecret

_BASIC = b"basic "


class Substitution:
    def __init__(self, secrets: Sequence[BoundSecret], headers: Headers) -> None:
        self._secrets = secrets
        self.used: dict[str, BoundSecret] = {}
        # What must not come back in the response.
        self.sensitive = [secret.value for secret in secrets]
        self.headers = [(name, self._in_basic(value) or self._replace(value)) for name, value in headers]

    def _replace(self, text: bytes) -> bytes:
        for secret in self._secrets:
            if (placeholder := secret.placeholder.encode()) in text:
                self.used[secret.placeholder] = secret
                text = text.replace(placeholder, secret.value.encode())
        return text

    def _in_basic(self, value: bytes) -> bytes | None:
        if value[: len(_BASIC)].lower() == _BASIC:
            with contextlib.suppress(binascii.Error):
                login = base64.b64decode(value[len(_BASIC) :].strip(), validate=True)
                if (real := self._replace(login)) != login:
                    self.sensitive.append((encoded := base64.b64encode(real)).decode())
                    return b"Basic " + encoded
        return None
