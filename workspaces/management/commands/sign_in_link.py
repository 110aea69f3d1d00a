"""`sandglass-server sign-in-link`."""

from typing import Any

from django.core.management import BaseCommand, CommandParser

from workspaces.credentials import issue_sign_in_link
from workspaces.models import User
from workspaces.refusals import Refusal, quoted


class Command(BaseCommand):
    help = "Print a link that signs someone in once, within 24 hours."

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("email")

    def handle(self, *, email: str, **_: Any) -> None:
        user = User.objects.filter(email=email.strip().lower(), is_active=True).first()
        if user is None:
            raise Refusal("not_found", f"Nobody has the address {quoted(email)}. `add-member` adds them.")
        self.stdout.write(issue_sign_in_link(user))
