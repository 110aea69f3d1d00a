"""Creates the client for a host, and turns a host's errors into API errors."""

import functools
from collections.abc import Iterator
from contextlib import contextmanager

from django.conf import settings
from django.db import connection

from common.encryption import decrypt
from common.errors import ApiError
from hypervisor.client.host import HostClient, HostError
from sandboxes.models import Host


def client_for(host: Host) -> HostClient:
    if host.is_revoked:
        raise ApiError(
            "host_error", f"The host {host} has been revoked. Ask the operator whether it will return."
        )
    installation = settings.INSTALLATION
    if host.address != str(installation.host.socket) and installation.standby_marker.exists():
        raise ApiError(
            "host_unreachable",
            f"This is a restored copy, which leaves the host {host} to its original. "
            "Once that has stopped, the operator runs `sandglass-server take-over`.",
        )
    return _client_at(host.address, host.encrypted_credentials)


@functools.cache
def _client_at(address: str, encrypted_credentials: str) -> HostClient:
    return HostClient(address, **(decrypt(encrypted_credentials) if encrypted_credentials else {}))


@contextmanager
def call_host(host: Host) -> Iterator[HostClient]:
    """A host can take seconds to answer, so the caller must hold no lock, and the database connection is released."""
    if connection.in_atomic_block:
        raise RuntimeError("A host was called inside a transaction.")
    connection.close()

    with as_api_error():
        yield client_for(host)


@contextmanager
def as_api_error() -> Iterator[None]:
    try:
        yield
    except HostError as error:
        raise ApiError(error.code, error.message) from error
