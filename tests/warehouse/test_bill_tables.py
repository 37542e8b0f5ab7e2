"""A bill gives the same lines however it is saved, or a message that names the cell."""

import csv
import datetime as dt
import gzip
import io
import json
import random
import re
from decimal import Decimal
from pathlib import Path

import pytest
import xlsxwriter

from specmeter.warehouse.bills import cells
from specmeter.warehouse.bills.options import Options
from specmeter.warehouse.bills.reading import read
from specmeter.warehouse.bills.tables import files
from specmeter.warehouse.errors import SpecmeterError

CORPUS = Path(__file__).parents[1] / "corpus" / "bills"
EXPECTED = json.loads((CORPUS / "expected.json").read_text())
AMOUNTS = {
    "anthropic_console_cost.csv": "cost_usd",
    "anthropic_console_usage.csv": None,
    "aws_cur2_bedrock.csv": "line_item_unblended_cost",
    "azure_cost_details.csv": "costInBillingCurrency",
    "focus_1_2.csv": "BilledCost",
    "focus_1_3.csv": "BilledCost",
    "gcp_billing_report.csv": "Unrounded subtotal ($)",
    "gcp_cost_table.csv": "Unrounded cost ($)",
    "openai_dashboard_cost.csv": "amount_value",
    "openai_dashboard_usage.csv": None,
    "openrouter_activity.csv": "cost_total",
}
NUMBER = re.compile(r"-?\d[\d,]*(\.\d+)?")
HEADER = "usage_date_utc;model;workspace;cost_type;cost_usd\n"


def console(*amounts, day="2026-11-09", under=""):
    return HEADER + "".join(f"{day};Claude Sonnet 5;A;token;{each}\n" for each in amounts) + under


@pytest.fixture
def bill(tmp_path):
    def from_content(content, **options):
        (tmp_path / "bill").write_bytes(content.encode() if isinstance(content, str) else content)
        return read(tmp_path / "bill", Options(**options))

    return from_content


def workbook(**sheets):
    content = io.BytesIO()
    with xlsxwriter.Workbook(content, {"in_memory": True, "default_date_format": "d/m/yy"}) as book:
        for name, rows in sheets.items():
            sheet = book.add_worksheet(name)
            for at, row in enumerate(rows):
                sheet.write_row(at + 2, 1, row)
    return content.getvalue()


def as_workbook(rows):
    def typed(cell):
        if re.fullmatch(r"\d{4}-\d\d-\d\d(T00:00:00Z?)?", cell):
            return dt.date.fromisoformat(cell[:10])
        return float(cell.replace(",", "")) if NUMBER.fullmatch(cell) else cell

    return workbook(Empty=[], Notes=[["See", "next"]], Data=[map(typed, row) for row in rows])


def as_text(rng, rows, amount_at):
    marks = rng.choice([",.", ".,", "\u00a0,", "'."])
    dates = rng.choice([r"\1-\2-\3", r"\3.\2.\1", r"\3/\2/\1", r"\1/\2/\3"])
    sign, minus = rng.choice(["{}", "${}", "{} USD"]), rng.choice(["-{}", "({})", "\u2013{}"])

    def spelled(at, cell):
        if NUMBER.fullmatch(cell) and (at == amount_at or re.search("[.,]", cell)):
            number = Decimal(cell.replace(",", ""))
            text = f"{abs(number):,f}".translate(str.maketrans(",.", marks))
            text = sign.format(text) if at == amount_at else text
            return minus.format(text) if number < 0 else text
        return re.sub(r"^(\d{4})-(\d\d)-(\d\d)", dates, cell)

    separator, out = rng.choice(",;\t"), io.StringIO()
    out.write(rng.choice(["", f"sep={separator}\r\n"]))
    writer = csv.writer(
        out,
        delimiter=separator,
        lineterminator=rng.choice(["\n", "\r\n", "\r"]),
        quoting=rng.choice([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
    )
    writer.writerows([spelled(at, cell) for at, cell in enumerate(row)] for row in rows)
    encoding = rng.choice(["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "cp1252"])
    content = out.getvalue().encode(encoding, errors="replace")
    return gzip.compress(content) if rng.random() < 0.3 else content


@pytest.mark.parametrize("name", AMOUNTS)
def test_saved_in_any_ordinary_way(bill, name):
    clean = read(CORPUS / name, Options())
    for seed in range(12):
        rng = random.Random(f"{name}{seed}")
        with (CORPUS / name).open(encoding="utf-8-sig", newline="") as file:
            rows = [row for row in csv.reader(file) if not {"Tax", "Filtered total"} & set(row)]
        header = max(rows, key=len)
        amount_at = AMOUNTS[name] and header.index(AMOUNTS[name])
        total, added = EXPECTED[name]["total_usd"], []
        if total and seed % 3:
            net, added = Decimal(total), [("credit", Decimal("-0.15")), ("tax", Decimal("1021.47"))]
            label_at = rng.choice([at for at in range(len(header)) if at != amount_at])
            for label, amount in [
                (rng.choice(["Subtotal", "Zwischensumme", "Total before VAT"]), net),
                (rng.choice(["Credit", "Promotional credit", "Outage, 9 Nov"]), added[0][1]),
                (rng.choice(["VAT", "Sales tax 20%", "MwSt."]), added[1][1]),
                (rng.choice(["TOTAL", "Total incl. VAT", ""]), net + Decimal("1021.32")),
            ]:
                typed = {label_at: label, amount_at: str(amount)}
                rows.append([typed.get(at, "") for at in range(len(header))])
        header[:] = map(rng.choice([str, str.upper, str.title]), header)
        rows = rng.choice([[], [["Coûts de l'équipe, November"], []]]) + rows
        content = as_workbook(rows) if seed % 4 == 1 else as_text(rng, rows, amount_at)

        found = bill(content, day_first=True)

        same = ["provider", "account", "day", "model", "token_kind", "tokens", "billed_usd"]
        assert found.lines[: clean.lines.height][same].equals(clean.lines[same]), seed
        assert found.lines[clean.lines.height :]["line_type", "billed_usd"].rows() == added, seed
        assert found.rows == EXPECTED[name]["rows"] + len(added)
        assert (found.days, found.accounts) == (clean.days, clean.accounts)
        assert found.lines["in_ai_total"].all()


@pytest.mark.parametrize(
    ("amounts", "total"),
    [
        (["1.234", "5,50"], "1239.5"),
        (["1,234", "5,50"], "6.734"),
        (["1,234", "5.50"], "1239.5"),
        (["1,23,456.50", "$ (6.50)", "-$1", "2-", " $-  ", "1E-2"], "123447.01"),
        (["0.1"] * 3, "0.3"),
    ],
)
def test_numbers(bill, amounts, total):
    assert bill(console(*amounts)).total_usd == Decimal(total)


@pytest.mark.parametrize("amount", ["n/a", "NaN", "#REF!", "1.2.3", "12,34,5", "--5", "1e99", ""])
def test_what_is_no_number_is_not_zero(bill, amount):
    with pytest.raises(SpecmeterError, match=r"Cell E3 \(cost_usd\)"):
        bill(console("1", amount))


def test_an_ambiguous_number_names_its_option(bill):
    with pytest.raises(SpecmeterError, match=r"E2 .*'1,234'.*--decimal"):
        bill(console("1,234"))
    assert bill(console("1,234"), decimal=".").total_usd == 1234
    assert bill(console("1,234"), decimal=",").total_usd == Decimal("1.234")


@pytest.mark.parametrize(
    "day",
    [
        *("09.11.26", "9 Nov 2026", "November 9, 2026", "9-Nov-26", "20261109", "46335"),
        *("1794182400000", "2026-11-10T01:00:00+05:30", "2026-11-08 11:30 PM -0500"),
    ],
)
def test_dates(bill, day):
    assert bill(console("1", day=day)).days == (dt.date(2026, 11, 9),)


def test_an_ambiguous_date_names_its_option(bill):
    text = console("1", day="09/11/2026")
    with pytest.raises(SpecmeterError, match=r"A2 .*'09/11/2026'.*--day-first or --month-first"):
        bill(text)
    assert bill(text, day_first=False).days == (dt.date(2026, 9, 11),)
    assert bill(text + "13/11/2026;m;A;token;1\n").days[0] == dt.date(2026, 11, 9)


@pytest.mark.parametrize(
    ("under", "total"),
    [
        ("Credit;-5\nVAT 20% of the subtotal;;;;5\nTotal;30\n", 30),
        ("2026-11-30;;;Credit;(5)\n2026-11-30;Team seats;;;50\n", 75),
        ("2026-11-09 Total;;;;30\n2026-11-10;m;B;token;7\n;;B Total;;7\n;;Grand Total;;37\n", 37),
        (HEADER + "2026-11-10;m;Total;token;7\n2026-11-10;m;Tax;token;3\n", 40),
        ("\nAll amounts are before tax.\nChecked by finance\n合計;;;;30\n", 30),
        ("Total tax;;;;6\nTotal;;;;36\n", 36),
    ],
)
def test_rows_under_the_data(bill, under, total):
    assert bill(console("10", "20", under=under)).total_usd == total


@pytest.mark.parametrize(
    ("under", "message"),
    [
        ("Total;;;;30.01\n", r"E4 .* is 30.01, but the rows add up to 30.00"),
        ("Credit;;;;5\n", r"E4 .*Write -5.00"),
        ("VAT;;;;\n", r"E4 .*amount of 'VAT'"),
        ("Misc;;;;5\n", r"A4 .*no date"),
        (";m;A;token;30\n2026-11-10;m;A;token;1\n", r"A4 .*no date"),
        ("31.11.2026;m;A;token;1\n", r"A4 .*not a date"),
        ("2026-11-10;m;A;token;1;234\n", "Row 4 has more cells"),
        ('2026-11-10;"m;A;token;1\n2026-11-10;m;A;token;1\n', "Row 4 .*quote"),
        ('2026-11-10;m;27" A;token;2\n2026-11-10;m;24" A;token;4\n', "stray"),
        ("2026-11-10;m;A;token;5 €\n", "USD.*EUR"),
        ("2026-11-10;m;A", "middle of row 4"),
    ],
)
def test_rows_that_are_refused(bill, under, message):
    with pytest.raises(SpecmeterError, match=message):
        bill(console("10", "20", under=under))


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16", "cp1252"])
def test_rows_and_letters_survive_the_cut_between_blocks(bill, monkeypatch, encoding):
    monkeypatch.setattr(files, "BLOCK", 250)
    late = '2026-11-10;m;"Équipe; ""Süd""\nété";token;1\n' * 40
    found = bill(console(*["1"] * 40, under=late).replace("\n", "\r\n").encode(encoding))
    assert found.lines["workspace"].to_list() == ["A"] * 40 + ['Équipe; "Süd"\nété'] * 40
    assert found.lines["source_row"].to_list() == list(range(2, 82))


def sheet(*amounts):
    return [HEADER.strip().split(";"), *([46335, "m", "A", "token", each] for each in amounts)]


def test_workbook_cells_are_read_as_they_were_typed(bill):
    found = bill(workbook(Data=sheet(0.1 + 0.2, 1.234, 1e-7)), decimal=",")
    assert (found.total_usd, found.sheet) == (Decimal("1.5340001"), "Data")
    with pytest.raises(SpecmeterError, match=r"Cell Data!F5 "):
        bill(workbook(Data=sheet(1, "?")))


def test_two_sheets_name_their_option(bill):
    content = workbook(October=sheet(1), November=sheet(2))
    with pytest.raises(SpecmeterError, match=r"'October' and 'November'.*--sheet"):
        bill(content)
    assert bill(content, sheet="november").total_usd == 2
    with pytest.raises(SpecmeterError, match="only October, November"):
        bill(content, sheet="May")


def test_limits(bill, monkeypatch):
    far = [*sheet(1), *[[]] * 5000, [*[""] * 5000, "x"]]
    with pytest.raises(SpecmeterError, match="20,000,000 cells"):
        bill(workbook(Data=far))
    monkeypatch.setattr(cells, "MAX_ROWS", 2)
    with pytest.raises(SpecmeterError, match="over 2 rows"):
        bill(console(1, 2, 3))
    monkeypatch.setattr(files, "MAX_BYTES", 2**20)
    with pytest.raises(SpecmeterError, match="over 1 MiB unpacked"):
        bill(gzip.compress(b"\n" * 2**21))


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "empty"),
        (HEADER.encode(), "no dated rows"),
        (b"%PDF-1.7", "a PDF"),
        (b"PK\x03\x04", "not a readable xlsx"),
        (gzip.compress(console(1).encode())[:-9], "cannot be read"),
        (bytes(range(256)) * 9, "not text|known format"),
    ],
    ids=range(6),
)
def test_files_that_are_no_bill(bill, content, message):
    with pytest.raises(SpecmeterError, match=message):
        bill(content)
