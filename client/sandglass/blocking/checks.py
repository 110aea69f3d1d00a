"""A pull-request check, for blocking code."""

from collections.abc import Callable
from typing import Unpack

from sandglass.aio.options import CreateOptions
from sandglass.blocking.bridge import run
from sandglass.blocking.client import Client, async_client_of
from sandglass.checks.report import Report, Step
from sandglass.checks.running import Check, check_async


def check(
    check: Check,
    *,
    client: Client | None = None,
    on_step: Callable[[Step], object] | None = None,
    **options: Unpack[CreateOptions],
) -> Report:
    """Runs a check. `options` configure its sandboxes. `on_step` is called on the SDK's own thread."""
    return run(check_async(check, client=async_client_of(client), on_step=on_step, **options))
