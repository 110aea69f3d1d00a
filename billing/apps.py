"""Opens a wallet for each new workspace, and closes it with the workspace."""

from typing import Any

from django.apps import AppConfig


class BillingConfig(AppConfig):
    name = "billing"

    def ready(self) -> None:
        from workspaces.accounts.workspaces import workspace_created
        from workspaces.administration.actions import workspace_closing

        workspace_created.connect(_on_workspace_created)
        workspace_closing.connect(_on_workspace_closing)


def _on_workspace_created(workspace: Any, free_credit: bool, **_: Any) -> None:
    from billing.wallets import open_wallet

    open_wallet(workspace, free_credit=free_credit)


def _on_workspace_closing(workspace: Any, **_: Any) -> None:
    from billing.wallets import close_wallet

    close_wallet(workspace)
