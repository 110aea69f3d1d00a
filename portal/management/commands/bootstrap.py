"""Prepares the database for `up`, and prints the first owner's token and sign-in link as JSON."""

import json
from typing import Any

from django.conf import settings
from django.core.management import BaseCommand, CommandParser, call_command
from django.db import transaction

from billing.ledger.currency import require_ledger_currency
from common.errors import ApiError
from portal.database.migrating import migrate, migration_lock
from portal.secret_key.checking import note_key_in_use, record_key, refuse_wrong_key
from sandboxes.fleet.reconcile import reconcile_host
from sandboxes.hosts.client import call_host
from sandboxes.hosts.placement import default_size, list_size_availability
from sandboxes.models import LOCAL_HOST, Host
from workspaces.accounts.actions import ensure_user
from workspaces.accounts.workspaces import create_workspace
from workspaces.auth.actors import Operator, find_actor
from workspaces.login.links import issue_sign_in_link
from workspaces.models import User
from workspaces.tokens.actions import issue_token

FIRST_WORKSPACE = "main"


class Command(BaseCommand):
    help = "Migrate, register this machine's host, and create the first owner. `up` runs this."

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("--owner", required=True)
        parser.add_argument("--token", action="store_true", help="issue the owner's first token")
        parser.add_argument("--no-host", action="store_true")

    def handle(self, *, owner: str, token: bool, no_host: bool, **_: Any) -> None:
        with migration_lock():
            refuse_wrong_key(settings.SECRET_KEY)
            migrate()
            require_ledger_currency()
            record_key(settings.SECRET_KEY)
            note_key_in_use()
            self._prepare(owner, token=token, no_host=no_host)

    def _prepare(self, owner: str, *, token: bool, no_host: bool) -> None:
        call_command("collectstatic", verbosity=0, interactive=False)
        user = User.objects.filter(is_staff=True, is_active=True).order_by(
            "pk"
        ).first() or _create_first_owner(owner)
        if not no_host:
            self._prepare_host()

        # An interrupted first `up` may not have saved its token. Once the owner is active, no more are issued.
        has_never_been_active = not user.last_login and not user.tokens.exclude(last_used_at=None).exists()
        secret = (
            issue_token(actor=find_actor(user, None), name="owner.env", expires_in="never")[1]
            if token and has_never_been_active
            else ""
        )
        link = "" if user.has_usable_password() else issue_sign_in_link(user, operator=None)
        self.stdout.write(json.dumps({"token": secret, "sign_in_link": link}))

    def _prepare_host(self) -> None:
        address = str(settings.INSTALLATION.host.socket)
        host, is_new = Host.objects.get_or_create(name=LOCAL_HOST)
        # This machine may replace a silent host of the same name, but not a host that is still reporting.
        host.address, host.identity = address, "" if host.is_silent else host.identity
        reconcile_host(host)
        Host.objects.filter(id=host.id).update(address=address)
        host.refresh_from_db()

        availability = default_size(list_size_availability())
        if availability.blocking_reason:
            return
        if is_new:
            self.stderr.write(
                f"Preparing {availability.size}, so that the first start is quick.", style_func=str
            )
        try:
            with call_host(host) as client:
                client.prepare_boot(vcpus=availability.size.vcpus, memory_mib=availability.size.memory_mib)
        except ApiError as error:
            self.stderr.write(f"A guest did not boot. {error.message} `sandglass-server doctor` may say why.")
        reconcile_host(host)


@transaction.atomic
def _create_first_owner(email: str) -> User:
    user = ensure_user(email)
    user.is_staff = True
    user.save(update_fields=["is_staff"])
    create_workspace(name=FIRST_WORKSPACE, owner=user, operator=Operator(user.email))
    return user
