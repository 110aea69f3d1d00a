"""Builds emails. Every email has a few sentences and one link to follow."""

from collections.abc import Sequence

from django.core.mail import EmailMultiAlternatives
from django.template.loader import render_to_string


def compose(
    *, to: Sequence[str], subject: str, text: str, action: str, link: str, footnote: str
) -> EmailMultiAlternatives:
    """`action` is the label of the link's button."""
    message = EmailMultiAlternatives(subject, f"{text}\n\n{action}: {link}\n\n{footnote}\n", to=list(to))
    context = {"subject": subject, "text": text, "action": action, "link": link, "footnote": footnote}
    message.attach_alternative(render_to_string("email.html", context), "text/html")
    return message
