"""`sandglass-server set-operator`."""

from typing import Any

from django.core.management import BaseCommand, CommandParser
from django.db import transaction

from workspaces.audit import audit_operator
from workspaces.management.operator import current_operator
from workspaces.models import User
from workspaces.people.members import user_named
from workspaces.refusals import Refusal


class Command(BaseCommand):
    help = "Give someone the Operations pages, or take them away."

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("email")
        parser.add_argument("--remove", action="store_true")

    @transaction.atomic
    def handle(self, *, email: str, remove: bool, **_: Any) -> None:
        user = user_named(email)
        User.objects.filter(pk=user.pk).update(is_staff=not remove)
        if not User.objects.filter(is_staff=True, is_active=True).exists():
            raise Refusal("conflict", f"{user} is the last operator. Name another first.")

        audit_operator(current_operator(), None, "operator.remove" if remove else "operator.add", user)
        self.stdout.write(f"{user} is {'no longer' if remove else 'now'} an operator.")
