"""Builds and sends emails. Every email has a few sentences and one link to follow."""

import logging
from collections.abc import Sequence
from smtplib import SMTPDataError, SMTPRecipientsRefused
from typing import Any

from django.core.mail import EmailMessage, EmailMultiAlternatives
from django.db.models import QuerySet
from django.template.loader import render_to_string

logger = logging.getLogger(__name__)


def compose(
    *, to: Sequence[str], subject: str, text: str, action: str, link: str, footnote: str
) -> EmailMultiAlternatives:
    """`action` is the label of the link's button."""
    message = EmailMultiAlternatives(subject, f"{text}\n\n{action}: {link}\n\n{footnote}\n", to=list(to))
    context = {"subject": subject, "text": text, "action": action, "link": link, "footnote": footnote}
    message.attach_alternative(render_to_string("email.html", context), "text/html")
    return message


def send_claimed(message: EmailMessage, claim: QuerySet[Any], **unclaimed: Any) -> bool:
    """Sends a message that a sweep has claimed. If that fails, the claim's row gets its `unclaimed` values back.

    Returns False if the mail server itself has failed, since each remaining message would wait for it too.
    """
    try:
        message.send()
    except OSError as error:
        logger.error("An email will be sent later: %s", error)
        claim.update(**unclaimed)
        return isinstance(error, SMTPRecipientsRefused | SMTPDataError)
    return True
