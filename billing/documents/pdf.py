"""Lays a statement out as a PDF. Its figures are those of the statement's page."""

from typing import TYPE_CHECKING, NamedTuple
from urllib.parse import urlsplit

from django.conf import settings

from billing.documents.fonts import characters_in, font_files, missing_characters
from billing.models import Company, Wallet
from billing.money import NANOS_PER_CENT, display, display_exactly
from billing.periods import Period
from billing.statements import MonthlyStatement, closes_at

if TYPE_CHECKING:
    from fpdf import FPDF

_TEXT, _MUTED, _RULE, _ACCENT = (28, 27, 25), (102, 99, 94), (220, 218, 214), (61, 79, 214)
_MARGIN, _LINE = 20, 5


class _Row(NamedTuple):
    text: str
    seconds: str = ""
    amount: str = ""
    # "section" and "sum" rows are bold.
    kind: str = "line"


def file_name(wallet: Wallet, statement: MonthlyStatement) -> str:
    return f"{wallet.workspace}-statement-{statement.month:%Y-%m}.pdf"


def statement_pdf(wallet: Wallet, statement: MonthlyStatement) -> bytes:
    company, rows = Company.of(wallet), _rows(statement)
    recipient = [company.name, *company.address.splitlines()]
    recipient += [f"Tax id: {company.tax_id}"] * bool(company.tax_id)
    recipient += [f"Reference: {company.reference}"] * bool(company.reference)
    issuer = ["Sandglass", urlsplit(settings.PUBLIC_URL).netloc, settings.BILLING_CONTACT]
    title = f"Statement for {statement.month:%B %Y}"

    pdf = _new_document("".join([*recipient, *issuer, *(row.text + row.amount for row in rows)]))
    pdf.set_title(f"{title}, {wallet.workspace}")
    _write(pdf, title, size=18, is_bold=True, height=9)
    _write(pdf, _status(statement), colour=_MUTED)
    pdf.ln(8)
    facts = [
        wallet.workspace.name,
        str(Period.of_month(statement.month)),
        f"In {settings.CURRENCY}, by UTC days",
    ]
    _columns(pdf, {"For": recipient, "Workspace": facts, "From": issuer})
    _table(pdf, rows)
    pdf.ln(6)
    _write(
        pdf,
        f"Usage on this statement comes to {display(statement.charged, 2)}, or exactly "
        f"{display_exactly(statement.charged)}, which is the sum of its export. This is not a tax invoice.",
        colour=_MUTED,
    )
    return bytes(pdf.output())


def _status(statement: MonthlyStatement) -> str:
    if statement.closed_at:
        return f"Closed on {statement.closed_at:%-d %B %Y}, and final."
    return f"A draft, which closes on {closes_at(statement.month):%-d %B %Y at %H:%M} UTC."


def _rows(statement: MonthlyStatement) -> list[_Row]:
    rows, section = [_Row("Opening balance", amount=display(statement.opening, 2), kind="sum")], ""
    for line in statement.lines:
        if line.section != section:
            section = line.section
            rows.append(_Row(line.section_title, kind="section"))
        seconds = f"{line.seconds:,} s" if line.seconds else ""
        rows.append(_Row(line.description, seconds, display(line.cents * NANOS_PER_CENT, 2)))
    if statement.rounding_cents:
        rows.append(_Row("Rounding to cents", amount=display(statement.rounding_cents * NANOS_PER_CENT, 2)))
    closing = "Closing balance" if statement.closed_at else "Balance so far"
    return [*rows, _Row(closing, amount=display(statement.closing, 2), kind="sum")]


def _new_document(text: str) -> "FPDF":
    """Loads only the fonts that `text` needs. The library is imported here, since few processes ever need it."""
    from fpdf import FPDF

    class Document(FPDF):
        def footer(self) -> None:
            self.set_y(-15)
            self.set_font("0", size=8)
            self.set_text_color(_MUTED)
            self.cell(0, _LINE, f"Page {self.page_no()}", align="R")

    pdf, wanted = Document(format="A4"), set(text)
    families: list[str] = []
    for regular, bold in zip(font_files(is_bold=False), font_files(is_bold=True), strict=True):
        if wanted & characters_in(regular):
            wanted -= characters_in(regular)
            families.append(family := str(len(families)))
            pdf.add_font(family, "", regular)
            pdf.add_font(family, "B", bold)
    pdf.set_fallback_fonts(families[1:])
    pdf.set_margins(_MARGIN, _MARGIN)
    pdf.set_auto_page_break(True, _MARGIN)
    pdf.set_lang("en")
    pdf.c_margin = 0
    pdf.add_page()
    pdf.set_fill_color(_ACCENT)
    pdf.rect(0, 0, pdf.w, 2, style="F")
    return pdf


def _write(
    pdf: "FPDF",
    text: str,
    *,
    width: float = 0,
    size: float = 9.5,
    is_bold: bool = False,
    colour: tuple[int, int, int] = _TEXT,
    height: float = _LINE,
    align: str = "L",
) -> None:
    pdf.set_font("0", "B" if is_bold else "", size)
    pdf.set_text_color(colour)
    pdf.multi_cell(width, height, _drawable(text), align=align, new_x="LEFT", new_y="NEXT")


def _drawable(text: str) -> str:
    """The company's details are checked when they are saved, but an operator's reason may have any character."""
    return text.translate(dict.fromkeys(map(ord, missing_characters(text)), "?"))


def _columns(pdf: "FPDF", columns: dict[str, list[str]]) -> None:
    filled = {heading: lines for heading, each in columns.items() if (lines := list(filter(None, each)))}
    top, bottom, width = pdf.y, pdf.y, pdf.epw / len(filled)
    for number, (heading, (first, *rest)) in enumerate(filled.items()):
        pdf.set_xy(_MARGIN + number * width, top)
        _write(pdf, heading, width=width - 4, size=8, colour=_MUTED)
        _write(pdf, first, width=width - 4, is_bold=True)
        _write(pdf, "\n".join(rest), width=width - 4)
        bottom = max(bottom, pdf.y)
    pdf.set_xy(_MARGIN, bottom + 8)


def _table(pdf: "FPDF", rows: list[_Row]) -> None:
    from fpdf import FontFace

    faces = {
        "line": FontFace(color=_TEXT),
        "sum": FontFace(emphasis="B", color=_TEXT),
        "section": FontFace(emphasis="B", color=_MUTED, size_pt=8),
    }
    pdf.set_font("0", size=9.5)
    pdf.set_draw_color(_RULE)
    pdf.set_fill_color(255)
    with pdf.table(
        col_widths=(62, 19, 19),
        text_align=("LEFT", "RIGHT", "RIGHT"),
        borders_layout="HORIZONTAL_LINES",
        first_row_as_headings=False,
        line_height=_LINE,
        padding=(2, 0),
    ) as table:
        for row in rows:
            table.row([_drawable(row.text), row.seconds, row.amount], style=faces[row.kind])
