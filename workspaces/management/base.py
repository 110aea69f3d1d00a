"""The base class of the management commands that an operator runs on an installation."""

from django.core.management import BaseCommand


class OperatorCommand(BaseCommand):
    # `up` has run Django's checks, which would take a third of the command's time.
    requires_system_checks = ()
