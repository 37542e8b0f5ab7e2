"""Closing a month, flat plans, and sharing the invoice out."""

import csv
import datetime as dt
import hashlib
import io
import json
import zipfile
from decimal import Decimal

import pytest
from python_calamine import CalamineWorkbook

from specmeter.instrumentation import names
from specmeter.warehouse.errors import SpecmeterError
from specmeter.warehouse.finance import closing, focus, workbook
from tests.support.corpus import CORPUS
from tests.support.finance import HAIKU, NOVEMBER, usd, used

M = 10**6
A, B, C = "SPEC-A-001", "SPEC-B-001", "SPEC-C-001"


def test_usage_pays_for_its_own_model_and_the_rest_follows(books):
    books.meter(used(1, input=3 * M), used(9, input=50 * M), spec=A)
    books.meter(used(1, HAIKU, input=M), spec=B)
    books.meter(used(1, input=M))
    books.bill(used(1, input=4 * M), used(1, HAIKU, input=M), used(2, HAIKU, input=M))
    books.add("tax", 2)
    shares = {A: "7.2", B: "1.2", "(unattributed)": "2.4", "(unmetered)": "1.2"}
    assert books.shares() == usd(**shares)
    assert books.shares("team") == usd(**{"(unattributed)": "10.8", "(unmetered)": "1.2"})


def test_thirds_come_to_the_invoice_in_its_currency(books):
    for spec in (A, B, C):
        books.meter(used(1, input=M), spec=spec)
    books.bill(used(1, input=3 * M))
    with pytest.raises(SpecmeterError, match="--rate"):
        books.close(1000, currency="JPY")
    books.close(1000, currency="JPY", rate=Decimal("0.006"))
    assert books.shares() == {A: 334, B: 333, C: 333}


def test_a_closed_month_stays_and_changes_are_adjustments(books):
    books.meter(used(1, input=1_001_000), spec=A)
    cost = books.cost_file(used(1, input=1_001_000), used(2, input=M))
    books.store(cost)
    with pytest.raises(SpecmeterError, match=r"adds up to 4\.00"):
        books.close("4.80")
    books.close("4.00")
    frozen = usd(metered="2.002", unmetered_usage=2, rounding="-0.002", billed=4)
    assert (books.bridge(), books.bridge("adjustment_usd")) == (frozen, {})
    ((files, prices),) = books.warehouse.rows("select files, prices from closings")
    assert files == [{"file": cost.name, "sha256": hashlib.sha256(cost.read_bytes()).hexdigest()}]
    assert Decimal(json.loads(prices)[0]["list_input_per_mtok"]) == 2

    books.meter(used(2, input=M), spec=B)
    books.add("credit", 1)
    assert books.bridge() == frozen
    assert books.bridge("adjustment_usd") == usd(
        metered=2, unmetered_usage=-2, credits=-1, billed=-1
    )
    assert books.shares() == {A: 2, "(unmetered)": 2}
    with pytest.raises(SpecmeterError, match="already closed"):
        books.close(3)
    with pytest.raises(SpecmeterError, match="Reopen"):
        books.store(cost, account="acme")

    closing.reopen(books.home, books.warehouse.do, NOVEMBER, "credit note")
    assert books.shares() == {A: Decimal("1.5"), B: Decimal("1.5")}
    books.close(5, accept_difference=True)
    assert books.bridge()["unexplained"] == Decimal("1.998")
    assert [row["reason"] for row in closing.history(books.home).records()] == ["credit note", None]


def test_an_account_that_arrives_after_closing_is_added_once(books):
    books.meter(used(1, input=M))
    books.bill(used(1, input=M))
    books.close(2)
    books.bill(used(1, workspace="Other", input=5 * M), account="second")
    assert books.bridge() == usd(metered=2, unmetered_usage=10, billed=12)
    books.close(10, account="second")
    assert books.bridge("adjustment_usd") == {}


def test_a_month_that_may_still_be_revised_is_provisional(books):
    today = dt.datetime.now(dt.UTC).date()
    books.bill(used(1, input=M), used(today, input=M))
    statuses = books.warehouse.rows("select status from bill_months order by month")
    assert statuses == [("final",), ("provisional",)]
    with pytest.raises(SpecmeterError, match="not over"):
        closing.close(books.home, None, today, closing.Invoice(number="1", total=Decimal(2)))


def test_a_clouds_other_services_are_their_own_line(books, tmp_path):
    with (CORPUS / "bills/aws_cur2_bedrock.csv").open() as sample:
        rows = list(csv.DictReader(sample))
    server = {"line_item_product_code": "AmazonEC2", "line_item_usage_type": "BoxUsage"}
    server |= {name: "" for name in rows[0] if name.startswith("product")}
    server |= {name: "100.004" for name in rows[0] if name.endswith("unblended_cost")}
    books.store(books.file([rows[0], *(row.values() for row in (*rows, rows[0] | server))]))
    assert books.billed() == Decimal("56.42900897")
    books.close("156.43")
    assert books.shares() == {"(unmetered)": Decimal("56.43"), "(not AI)": 100}


def test_a_plans_value_is_not_owed_and_its_fee_follows_it(books):
    books.warehouse.configure('[[billing]]\naccount = "max"\nplan = "Claude Max"\nuser = "ann"')
    ann = {"resource": {names.USER: "ann"}}
    books.meter(used(1, input=90 * M), spec=A, **ann)
    books.meter(used(2, input=30 * M), spec=B, **ann)
    books.meter(used(1, input=M), spec=C)
    books.bill(used(1, input=M))
    with books.month() as month:
        assert [(p["fee_usd"], p["pays"]) for p in month.plans().records()] == [(None, None)]
    books.add("plan", 200, plan="claude max")
    assert books.bridge() == usd(metered=2, fixed_fees=200, billed=202)
    assert books.shares() == {A: 150, B: 50, C: 2}
    with books.month() as month:
        (plan,) = month.plans().records()
    assert (plan["value_usd"], plan["saved_usd"], plan["pays"]) == (240, 40, True)


def test_exports_keep_the_total_and_names_as_text(books, tmp_path):
    name = '=HYPERLINK("x")'
    books.meter(used(1, input=M), resource={names.USER: name})
    books.bill(used(1, input=2 * M))
    books.close(4)
    with books.month() as month:
        content, as_csv = workbook.build(month, "user"), month.chargeback("user").to_csv()
        (tmp_path / "focus.csv").write_text(focus.rows(month, "user").to_csv())

    book = CalamineWorkbook.from_filelike(io.BytesIO(content))
    assert book.sheet_names == ["Summary", "Bridge", "Allocation", "Detail"]
    allocation = book.get_sheet_by_name("Allocation", load_merged_cells=False).to_python()[1:]
    assert [row[4:6] for row in allocation] == [[name, 2], ["(unmetered)", 2]]
    with zipfile.ZipFile(io.BytesIO(content)) as parts:
        assert not any(b"<f>" in parts.read(part) for part in parts.namelist())
    assert "'=HYPERLINK" in as_csv

    with (tmp_path / "focus.csv").open() as ours, (CORPUS / "bills/focus_1_2.csv").open() as sample:
        charges = list(csv.DictReader(ours))
        assert set(charges[0]) - set(next(csv.reader(sample))) <= {"Tags", "ChargeFrequency"}
    assert json.loads(charges[0]["Tags"]) == {"user": name}
    assert books.store(tmp_path / "focus.csv", account="copy")[0].total_usd == 4
