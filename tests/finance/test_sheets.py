"""Spreadsheets that people keep themselves."""

import datetime as dt
from decimal import Decimal

import pytest

from specmeter.warehouse.bills import reading
from specmeter.warehouse.bills.options import Options
from specmeter.warehouse.errors import SpecmeterError
from tests.support.corpus import CORPUS
from tests.support.finance import HAIKU, NOVEMBER, SONNET, usd, used

M = 10**6
A, B = "SPEC-A-001", "SPEC-B-001"
WHOLE_MONTH = [(NOVEMBER, dt.date(2026, 11, 30))]


@pytest.fixture
def sheet(tmp_path):
    def read(text, **options):
        (tmp_path / "sheet.csv").write_text(text, encoding="utf-8")
        return reading.read(tmp_path / "sheet.csv", Options(**{"provider": "anthropic", **options}))

    return read


@pytest.mark.parametrize(
    ("header", "currency"),
    [
        ("Date,Model,Cost", "USD"),
        ("USAGE DATE,model_name,Total (USD)", "USD"),
        ("Day,Line item,$", "USD"),
        ("Invoice,A-7,Amount,4.50\nDate,Description,Amount EUR", "EUR"),
        ("Datum,Modell,Betrag [€]", "EUR"),
    ],
)
def test_plain_headings_need_no_mapping(sheet, header, currency):
    found = sheet(f"{header}\n2026-11-09,Claude Sonnet 5,4.50\n", rate=Decimal(1))
    assert found.currency == currency
    assert found.lines.select("day", "model", "amount").rows() == [
        (dt.date(2026, 11, 9), SONNET, Decimal("4.5"))
    ]


@pytest.mark.parametrize(
    ("header", "message"),
    [
        ("Date,Cost,Amount", r"'Cost' and 'Amount' .*--map amount="),
        ("Date,Output,Total", "--map amount="),
        ("Date,Model,Cost (cents)", "--map amount="),
        ("Date,Model,Cost (THB)", "--map amount="),
        ("Invoice date,Model,Cost", "month=COLUMN"),
    ],
)
def test_headings_that_could_mislead_are_not_guessed(sheet, header, message):
    with pytest.raises(SpecmeterError, match=message):
        sheet(f"{header}\n2026-11-09,3,4\n")


def test_a_mapping_wins_and_the_note_says_what_was_read(sheet):
    text = "Date,Account,Model,Cost,Net\n2026-11-09,6100,m,5,4\n"
    found = sheet(text, mapping={"amount": "net", "account": ""})
    assert (found.total_usd, found.accounts) == (4, ())
    assert found.notes == ("Read with day=Date, model=Model, amount=Net; without Account, Cost.",)


def test_a_summary_above_an_export_is_not_the_bill(sheet):
    export = (CORPUS / "bills/anthropic_console_cost.csv").read_text(encoding="utf-8-sig")
    found = sheet(f"Month,Cost\nNov 2026,110.06\n\n{export}")
    assert (found.format, found.total_usd) == ("anthropic_console_cost", Decimal("110.06"))


def test_another_vendors_row_is_not_given_to_the_provider(sheet):
    text = "Month,Vendor,Amount\n2026-11,Anthropic,5\n2026-11,Z.ai,4\n"
    assert sheet(text, provider=None).lines["provider"].to_list() == ["anthropic", "zai"]
    with pytest.raises(SpecmeterError, match="'Vendor' names zai"):
        sheet(text)
    assert sheet(text, provider="openrouter", mapping={"provider": ""}).provider == "openrouter"


@pytest.mark.parametrize(
    ("heading", "cell"),
    [
        *(("Date", cell) for cell in ("Nov 2026", "Nov-26", "2026-11", "11/2026")),
        *(("Month", cell) for cell in ("November 2026", "2026-11-01", "30.11.2026")),
    ],
)
def test_a_month_is_not_its_first_day(sheet, heading, cell):
    assert sheet(f"{heading},Cost\n{cell},5\n").lines["day", "last_day"].rows() == WHOLE_MONTH


@pytest.mark.parametrize("under", ["", "\n,\n", "Total,9.50\n", "\n,9.50\n"])
def test_a_sheet_without_dates(sheet, under):
    found = sheet(f"Model,Cost\n{SONNET},6\n{HAIKU},3.50\n{under}", month=NOVEMBER)
    assert found.total_usd == Decimal("9.5")
    assert found.lines["day", "last_day"].rows() == WHOLE_MONTH * 2


@pytest.mark.parametrize(
    ("heading", "label", "line_type"),
    [
        ("Model", "Web search", "tool_fee"),
        ("Model", "gpt-4o-search-preview", "usage"),
        ("Description", "Research team's usage", "usage"),
        ("Description", "API usage excl. VAT", "usage"),
        ("Description", "Seats (incl. VAT)", "fixed_fee"),
        ("Description", "VAT 20%", "tax"),
    ],
)
def test_what_a_label_charges_for(sheet, heading, label, line_type):
    found = sheet(f"Date,{heading},Cost\n2026-11-09,{label},5\n")
    assert found.lines["line_type"].to_list() == [line_type]


def test_a_months_total_is_shared_over_all_its_days(books):
    books.meter(used(1, input=M), spec=A)
    books.meter(used(20, HAIKU, input=6 * M), spec=B)
    books.store(
        books.file([["Month", "Item", "Cost"], ["Nov-26", "Claude", "$8"]]), provider="anthropic"
    )
    assert books.bridge() == usd(metered=8, billed=8)
    assert books.shares() == {A: 2, B: 6}


def test_a_months_row_for_a_model_is_explained_for_the_whole_month(books):
    books.meter(used(20, input=M))
    rows = [["Month", "Model", "Cost"], ["2026-11", "Sonnet 5", 2], ["2026-11", "Haiku 4.5", 3]]
    books.store(books.file(rows), provider="anthropic")
    assert books.bridge() == usd(metered=2, unmetered_usage=3, billed=5)
    assert "2026-11-01 to 2026-11-30" in books.stories()["not_metered"].sentence


def test_a_better_mapping_replaces_the_first_reading(books):
    path = books.file([["Date", "Engine", "Cost"], ["2026-11-09", SONNET, "2"]])
    books.store(path, provider="anthropic")
    (same,) = books.store(path, provider="anthropic", mapping={"amount": "cost"})
    assert "nothing changed" in same.notes[-1]
    books.store(path, provider="anthropic", mapping={"model": "Engine"})
    assert books.warehouse.rows("select model, billed_usd from bill_lines") == [(SONNET, 2)]
