"""The Python SDK for Sandglass.

from sandglass import Sandbox

with Sandbox.create(ttl="30m") as box:
    print(box.exec("uname -a").stdout)
"""

from sandglass import errors
from sandglass.blocking import Client, Command, Drive, Sandbox, Snapshot, Task, check
from sandglass.checks.report import Report
from sandglass.checks.running import Check, check_async
from sandglass.client import AsyncClient
from sandglass.command import AsyncCommand
from sandglass.errors import SandglassError
from sandglass.sandbox import AsyncSandbox
from sandglass.storage import AsyncDrive, AsyncSnapshot
from sandglass.stream import Gap, Output
from sandglass.task import AsyncTask
from sandglass.version import __version__

__all__ = [
    "AsyncClient",
    "AsyncCommand",
    "AsyncDrive",
    "AsyncSandbox",
    "AsyncSnapshot",
    "AsyncTask",
    "Check",
    "Client",
    "Command",
    "Drive",
    "Gap",
    "Output",
    "Report",
    "Sandbox",
    "SandglassError",
    "Snapshot",
    "Task",
    "__version__",
    "check",
    "check_async",
    "errors",
]
