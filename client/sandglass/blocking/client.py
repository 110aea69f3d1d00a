"""The blocking client, for the calls that are not about one sandbox."""

from typing import Self

from sandglass.aio.client import AsyncClient
from sandglass.blocking.bridge import blocking, iterating, run
from sandglass.blocking.command import Command
from sandglass.transport.inputs import Input


class Client:
    """Missing arguments come from `SANDGLASS_URL`, `_TOKEN` and `_WORKSPACE`, or else from the saved login."""

    def __init__(
        self, url: str | None = None, token: str | None = None, workspace: str | None = None
    ) -> None:
        self._async = AsyncClient(url, token, workspace)
        self.login = self._async.login

    def _without_workspace(self) -> Self:
        """Drops the chosen workspace, since calls about the account must work for a user who was removed from it."""
        self.login = self._async.login = self.login._replace(workspace=None)
        return self

    whoami = blocking(AsyncClient.whoami)
    workspaces = blocking(AsyncClient.workspaces)
    log_out = blocking(AsyncClient.log_out)
    create_workspace = blocking(AsyncClient.create_workspace)
    leave_workspace = blocking(AsyncClient.leave_workspace)
    tokens = blocking(AsyncClient.tokens)
    create_token = blocking(AsyncClient.create_token)
    revoke_token = blocking(AsyncClient.revoke_token)
    members = blocking(AsyncClient.members)
    set_role = blocking(AsyncClient.set_role)
    remove_member = blocking(AsyncClient.remove_member)
    transfer_ownership = blocking(AsyncClient.transfer_ownership)
    invitations = blocking(AsyncClient.invitations)
    invite = blocking(AsyncClient.invite)
    withdraw_invitation = blocking(AsyncClient.withdraw_invitation)
    audit = blocking(AsyncClient.audit)
    webhooks = blocking(AsyncClient.webhooks)
    add_webhook = blocking(AsyncClient.add_webhook)
    delete_webhook = blocking(AsyncClient.delete_webhook)
    enable_webhook = blocking(AsyncClient.enable_webhook)
    test_webhook = blocking(AsyncClient.test_webhook)
    deliveries = blocking(AsyncClient.deliveries)
    resend = blocking(AsyncClient.resend)
    registries = blocking(AsyncClient.registries)
    add_registry = blocking(AsyncClient.add_registry)
    remove_registry = blocking(AsyncClient.remove_registry)
    empty_build_cache = blocking(AsyncClient.empty_build_cache)
    secrets = blocking(AsyncClient.secrets)
    set_secret = blocking(AsyncClient.set_secret)
    delete_secret = blocking(AsyncClient.delete_secret)
    allow_lists = blocking(AsyncClient.allow_lists)
    sizes = blocking(AsyncClient.sizes)
    rules = blocking(AsyncClient.rules)
    set_default_network = blocking(AsyncClient.set_default_network)
    repositories = blocking(AsyncClient.repositories)
    repository = blocking(AsyncClient.repository)
    add_repository = blocking(AsyncClient.add_repository)
    remove_repository = blocking(AsyncClient.remove_repository)
    comment = blocking(AsyncClient.comment)
    prices = blocking(AsyncClient.prices)
    balance = blocking(AsyncClient.balance)
    ssh_gateway = blocking(AsyncClient.ssh_gateway)
    ssh_keys = blocking(AsyncClient.ssh_keys)
    add_ssh_key = blocking(AsyncClient.add_ssh_key)
    remove_ssh_key = blocking(AsyncClient.remove_ssh_key)
    usage = blocking(AsyncClient.usage)
    statement = blocking(AsyncClient.statement)
    statements = blocking(AsyncClient.statements)
    ledger = blocking(AsyncClient.ledger)
    set_budget = blocking(AsyncClient.set_budget)
    budgets = blocking(AsyncClient.budgets)
    spending = blocking(AsyncClient.spending)
    statement_pdf = blocking(AsyncClient.statement_pdf)
    company = blocking(AsyncClient.company)
    set_company = blocking(AsyncClient.set_company)
    top_up = blocking(AsyncClient.top_up)
    change_workspace = blocking(AsyncClient.change_workspace)
    close_workspace = blocking(AsyncClient.close_workspace)
    git_profile = blocking(AsyncClient.git_profile)
    set_git_profile = blocking(AsyncClient.set_git_profile)
    rotate_token = blocking(AsyncClient.rotate_token)
    set_rules = blocking(AsyncClient.set_rules)
    overview = blocking(AsyncClient.overview)
    presets = blocking(AsyncClient.presets)
    create_preset = blocking(AsyncClient.create_preset)
    delete_preset = blocking(AsyncClient.delete_preset)
    own_limits = blocking(AsyncClient.own_limits)
    limits = blocking(AsyncClient.limits)
    set_limits = blocking(AsyncClient.set_limits)
    service_accounts = blocking(AsyncClient.service_accounts)
    create_service_account = blocking(AsyncClient.create_service_account)
    rotate_service_account = blocking(AsyncClient.rotate_service_account)
    delete_service_account = blocking(AsyncClient.delete_service_account)
    terminal_shares = blocking(AsyncClient.terminal_shares)
    unshare_terminal = blocking(AsyncClient.unshare_terminal)
    export = iterating(AsyncClient.export)
    export_audit = iterating(AsyncClient.export_audit)

    def join_terminal(self, share_id: str, *, stdin: Input | None = None) -> Command:
        """Iterate over the result for the shared terminal's output. Any signal leaves it."""
        return Command(run(self._async.join_terminal(share_id, stdin=stdin)))


def async_client_of(client: Client | None) -> AsyncClient | None:
    return client._async if client else None
