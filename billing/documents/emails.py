"""Emails each statement as a PDF once its month has closed."""

import logging
from datetime import timedelta

from django.conf import settings
from django.core.mail import EmailMessage
from django.db.models import F
from django.urls import reverse

from billing import clock
from billing.documents.pdf import file_name, statement_pdf
from billing.models import Company, Wallet
from billing.money import display
from billing.months import next_month
from billing.statements import MonthlyStatement, statement_for
from common.mail import compose, send_claimed
from workspaces.auth.roles import Ability, addresses_with

logger = logging.getLogger(__name__)

# A statement that could not be sent within this time is only on its page.
SEND_WITHIN = timedelta(days=7)


def email_statements() -> None:
    """Each statement is claimed first, so that two workers cannot both send it."""
    for wallet in Wallet.objects.filter(month_to_email__lt=F("open_month")).select_related("workspace"):
        month, own = wallet.month_to_email, Wallet.objects.filter(pk=wallet.pk)
        try:
            message = _message(wallet, statement_for(wallet, month))
        except Exception:
            logger.exception("Could not make the statement of %s", wallet.workspace)
            continue

        is_claimed = own.filter(month_to_email=month).update(month_to_email=next_month(month))
        if is_claimed and message and not send_claimed(message, own, month_to_email=month):
            return


def _message(wallet: Wallet, statement: MonthlyStatement) -> EmailMessage | None:
    """None if the statement is not to be sent, as for a month without usage."""
    assert statement.closed_at
    workspace = wallet.workspace
    if (
        not (statement.charged and settings.SENDS_EMAIL)
        or workspace.is_demo
        or clock.now() - statement.closed_at > SEND_WITHIN
    ):
        return None

    message = compose(
        to=sorted({*addresses_with(workspace, Ability.MANAGE_MONEY), *Company.of(wallet).emails}),
        subject=f"{workspace}: Statement for {statement.month:%B %Y}",
        text=(
            f"Usage came to {display(statement.charged, 2)}, and the month closed with a balance of "
            f"{display(statement.closing, 2)}. The statement is attached."
        ),
        action="See the statement",
        link=settings.PUBLIC_URL + reverse("statement", args=[workspace.name, f"{statement.month:%Y-%m}"]),
        footnote=f"Sandglass sends this to the owners and finance of {workspace}, and to the addresses that they add.",
    )
    message.attach(file_name(wallet, statement), statement_pdf(wallet, statement), "application/pdf")
    return message
