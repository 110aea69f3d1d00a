"""`sandglass-server set-limits`."""

from argparse import SUPPRESS
from typing import Any

from django.core.management import CommandParser

from sandboxes.limits import Limits, set_limits
from workspaces.accounts.workspaces import workspace_named
from workspaces.management.base import OperatorCommand
from workspaces.management.operator import current_operator


class Command(OperatorCommand):
    help = "Show or change how much one workspace may run at once, and store. `default` removes a limit."

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("workspace")
        options: dict[str, Any] = {"type": limit, "default": SUPPRESS}
        parser.add_argument("--sandboxes", help="how many sandboxes may run at once", **options)
        parser.add_argument(
            "--commands", help="how many commands may run at once, before more are queued", **options
        )
        parser.add_argument(
            "--frozen",
            dest="frozen_gib",
            metavar="GIB",
            help="how much memory its paused sandboxes may hold on their hosts, where it cannot be saved",
            **options,
        )
        parser.add_argument(
            "--storage",
            dest="storage_gib",
            metavar="GIB",
            help="the storage quota, above which nothing new is created",
            **options,
        )

    def handle(self, *, workspace: str, **options: Any) -> None:
        limits = {name: options[name] for name in Limits.__annotations__ if name in options}
        workspace_policy = set_limits(
            operator=current_operator(), workspace=workspace_named(workspace), **limits
        )
        quota = (
            "without a quota"
            if workspace_policy.storage_quota_gib is None
            else f"{workspace_policy.storage_quota_gib} GiB"
        )
        self.stdout.write(
            f"{workspace} runs {workspace_policy.running_limit} sandboxes "
            f"and {workspace_policy.command_limit} commands at once, "
            f"and stores {quota}. It may keep {workspace_policy.frozen_limit_gib} GiB of memory frozen."
        )


def limit(text: str) -> int | None:
    return None if text == "default" else int(text)
