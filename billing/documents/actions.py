"""Saves the company's details, which head each statement."""

import unicodedata
from collections.abc import Sequence

from django.db import transaction

from billing.documents.fonts import missing_characters
from billing.models import Company
from billing.wallets import lock_wallet
from common.errors import ApiError, quoted
from common.notifications import notify_pages
from workspaces.audit.log import audit
from workspaces.auth.actors import Actor
from workspaces.auth.roles import Ability
from workspaces.members.emails import parse_addresses

MAX_ADDRESS_LINES = 8
MAX_EMAILS = 10


@transaction.atomic
def set_company(*, actor: Actor, emails: Sequence[str] | None = None, **texts: str | None) -> Company:
    """`texts` are `name`, `address`, `tax_id` and `reference`. None leaves a detail as it is."""
    actor.require(Ability.MANAGE_MONEY)
    changes: dict[str, object] = {
        name: _clean(name, text) for name, text in texts.items() if text is not None
    }
    if emails is not None:
        changes["emails"] = _clean_emails(emails)

    company = Company.of(lock_wallet(actor.workspace.id))
    if any(getattr(company, name) != value for name, value in changes.items()):
        vars(company).update(changes)
        company.save()
        audit(actor, "statement.company", actor.workspace, emails=company.emails)
        notify_pages(actor.workspace.id)
    return company


def _clean(name: str, text: str) -> str:
    most: int = Company._meta.get_field(name).max_length  # type: ignore[assignment, union-attr]
    most_lines = MAX_ADDRESS_LINES if name == "address" else 1
    # Text that is pasted from a web page or a letter often has marks that cannot be seen.
    visible = "".join(each for each in text[: 2 * most + 1] if unicodedata.category(each) != "Cf")
    lines = [
        " ".join(line.split()) for line in unicodedata.normalize("NFC", visible).splitlines() if line.strip()
    ]

    cleaned = "\n".join(lines)
    if len(cleaned) > most or len(text) > 2 * most or len(lines) > most_lines:
        shape = "one line" if most_lines == 1 else f"{most_lines} lines"
        raise ApiError("invalid", f"This can have at most {most} characters, on {shape}.", field=name)
    if missing := missing_characters(cleaned) or {
        each for each in cleaned if unicodedata.category(each) == "Cc"
    } - {"\n"}:
        message = (
            f"The statement's font has no {quoted(min(missing))}. "
            "The operator can add a font for other scripts, with SANDGLASS_PDF_FONT."
        )
        raise ApiError("invalid", message, field=name)
    return cleaned


def _clean_emails(texts: Sequence[str]) -> list[str]:
    found, passed_over = parse_addresses("\n".join(texts))
    if passed_over:
        raise ApiError("invalid", f"{quoted(passed_over[0])} is not an email address.", field="email")
    if len(found) > MAX_EMAILS:
        raise ApiError("invalid", f"A statement goes to at most {MAX_EMAILS} more addresses.", field="email")
    return found
