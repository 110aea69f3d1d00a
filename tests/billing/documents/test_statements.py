"""A statement's PDF, the company on it, and its email."""

import io
import re
from decimal import ROUND_HALF_UP, Decimal
from unittest.mock import Mock

import pytest
from django.core import mail
from django.utils.html import strip_tags
from pypdf import PdfReader

from billing import sweeps
from billing.documents.actions import set_company
from common.errors import ApiError
from tests.support.money import body_of, post, rows_of, spend
from tests.support.team import Api, browser_of

AMOUNT = r"−?\$[\d,]+\.\d\d\b"


@pytest.fixture
def march(clock, team, settings):
    settings.SENDS_EMAIL = True
    post(team.workspace, "grant", "1250.50", reason="Überweisung <b>43</b> 請求")
    for seconds, size in [(3337, "1vcpu-2gb"), (1771, "2vcpu-8gb"), (5903, "8vcpu-32gb")]:
        spend(clock, team.workspace, seconds, size)
    post(team.workspace, "refund", "10")
    clock.move_to(2027, 4, 1, 2)
    sweeps.sweep()


def text_of(pdf):
    return "\n".join(page.extract_text() for page in PdfReader(io.BytesIO(pdf)).pages)


def pdf_text(team):
    return text_of(body_of(Api(team.finance).call("GET", "/billing/statements/2027-03/pdf")))


def test_the_pdf_the_page_the_export_and_the_ledger_agree_to_the_cent(march, team):
    api = Api(team.finance)
    page = strip_tags(browser_of(team.finance).get("/w/acme/billing/statements/2027-03/").text)
    postings = [
        each for each in api.call("GET", "/billing/ledger").json()["postings"] if each["month"] == "2027-03"
    ]

    amounts = re.findall(AMOUNT, text := pdf_text(team))

    assert amounts == re.findall(AMOUNT, page)
    *lines, closing, charged = (Decimal(re.sub("[$,]", "", each.replace("−", "-"))) for each in amounts)
    exported = sum(Decimal(row["amount"]) for row in rows_of(api, "month=2027-03"))
    assert exported == sum(Decimal(each["amount"]) for each in postings if each["kind"] == "charge")
    assert charged == exported.quantize(Decimal("0.01"), ROUND_HALF_UP) == Decimal("1.62")
    assert (
        sum(lines) == closing == sum(Decimal(each["change"]) for each in postings).quantize(Decimal("0.01"))
    )
    assert "Überweisung <b>43</b> ??" in text


def test_the_company_is_on_it_as_it_was_typed(march, team):
    address = "ul. Żółkiewskiego 5\r\n\r\n Αθήνα,\xa0Київ\u200b \r\n**Hà Nội**"
    set_company(actor=team.finance, name="Müller & Söhne", address=address, tax_id="DE 123", reference="PO-7")

    text = " ".join(pdf_text(team).split())

    assert "Müller & Söhne ul. Żółkiewskiego 5 Αθήνα, Київ **Hà Nội** Tax id: DE 123 Reference: PO-7" in text


@pytest.mark.parametrize(
    ("details", "cause"),
    [
        ({"name": "株式会社"}, "font has no '会'.*SANDGLASS_PDF_FONT"),
        ({"name": "a\0b"}, "font has no"),
        ({"name": "a\nb"}, "one line"),
        ({"address": "a\n" * 9}, "8 lines"),
        ({"tax_id": "1" * 101}, "100 characters"),
        ({"emails": ["accounts"]}, "not an email address"),
    ],
)
def test_details_that_it_could_not_show_are_refused(team, details, cause):
    with pytest.raises(ApiError, match=cause):
        set_company(actor=team.finance, **details)


def test_it_is_emailed_once_when_the_month_closes_even_after_the_mail_server_failed(march, team, monkeypatch):
    set_company(actor=team.finance, emails=["Accounts <accounts@example.com>"])
    with monkeypatch.context() as patch:
        patch.setattr(mail.EmailMessage, "send", Mock(side_effect=ConnectionRefusedError))
        sweeps.email_closed_statements()

    sweeps.email_closed_statements()
    sweeps.email_closed_statements()

    # The other workspace did nothing in March, and gets none.
    (message,) = mail.outbox
    assert message.to == ["accounts@example.com", "finance@example.com", "owner@example.com"]
    name, content, _ = message.attachments[0]
    assert (name, text_of(content)) == ("acme-statement-2027-03.pdf", pdf_text(team))
