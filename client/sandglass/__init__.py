"""The Python SDK for Sandglass.

from sandglass import Sandbox

with Sandbox.create(ttl="30m") as box:
    print(box.exec("uname -a").stdout)
"""

import importlib
from typing import TYPE_CHECKING, Any

from sandglass import errors
from sandglass.aio.client import AsyncClient
from sandglass.aio.command import AsyncCommand
from sandglass.aio.image_jobs import AsyncImageJob
from sandglass.aio.images import AsyncImage
from sandglass.aio.sandbox import AsyncSandbox
from sandglass.aio.storage import AsyncDrive, AsyncSnapshot
from sandglass.aio.task import AsyncTask
from sandglass.aio.watch import AsyncWatch, Change
from sandglass.blocking.client import Client
from sandglass.blocking.command import Command
from sandglass.blocking.images import Image, ImageJob
from sandglass.blocking.sandbox import Sandbox
from sandglass.blocking.storage import Drive, Snapshot
from sandglass.blocking.task import Task
from sandglass.blocking.watch import Watch
from sandglass.errors import SandglassError
from sandglass.transport.stream import Gap, Output
from sandglass.version import __version__

if TYPE_CHECKING:
    from sandglass.blocking.checks import check
    from sandglass.checks.report import Report
    from sandglass.checks.running import Check, check_async

# Few programs run checks, and every CLI command would pay for loading them.
_LOADED_ON_USE = {
    "check": "blocking.checks",
    "Report": "checks.report",
    "Check": "checks.running",
    "check_async": "checks.running",
}

__all__ = [
    "AsyncClient",
    "AsyncCommand",
    "AsyncDrive",
    "AsyncImage",
    "AsyncImageJob",
    "AsyncSandbox",
    "AsyncSnapshot",
    "AsyncTask",
    "AsyncWatch",
    "Change",
    "Check",
    "Client",
    "Command",
    "Drive",
    "Gap",
    "Image",
    "ImageJob",
    "Output",
    "Report",
    "Sandbox",
    "SandglassError",
    "Snapshot",
    "Task",
    "Watch",
    "__version__",
    "check",
    "check_async",
    "errors",
]


def __getattr__(name: str) -> Any:
    if name not in _LOADED_ON_USE:
        raise AttributeError(f"module 'sandglass' has no attribute {name!r}")
    return getattr(importlib.import_module(f"sandglass.{_LOADED_ON_USE[name]}"), name)
