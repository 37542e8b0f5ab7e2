"""What a second import replaces, and what it must leave alone."""

import json
from concurrent.futures import ThreadPoolExecutor
from decimal import Decimal
from functools import partial

import pytest

from specmeter.collector import loader
from specmeter.warehouse import jobs, reader
from specmeter.warehouse.bills import reading
from specmeter.warehouse.bills.options import Options
from specmeter.warehouse.errors import SpecmeterError
from specmeter.warehouse.finance import imports
from tests.support.corpus import CORPUS
from tests.support.finance import HAIKU, used

BILLS = CORPUS / "bills"
EXPECTED = json.loads((BILLS / "expected.json").read_text())
MILLION = 10**6


def test_every_sample_is_stored_with_its_expected_total(books):
    for name, expected in EXPECTED.items():
        (imported,) = books.store(BILLS / name, account=name)
        total = expected["total_usd"] and Decimal(expected["total_usd"])
        assert (imported.rows, imported.total_usd) == (expected["rows"], total)
    stored = "select account, sum(billed_usd) from bill_lines where billed_usd <> 0 group by all"
    assert dict(books.warehouse.rows(stored)) == {
        name: Decimal(each["total_usd"])
        for name, each in EXPECTED.items()
        if each["total_usd"] and not each.get("estimate")
    }
    # The samples follow list prices, so no rate differs and nothing is left over.
    gaps = "select line, usd from bridge where line in ('rate_difference', 'unexplained')"
    assert {usd for _, usd in books.warehouse.rows(gaps)} == {0}


@pytest.mark.parametrize("order", [1, -1])
def test_views_of_one_bill_are_never_added(books, order):
    names = [name for name in EXPECTED if name.startswith(("anthropic", "claude", "openai", "gcp"))]
    books.store(*(BILLS / name for name in names[::order]))
    assert dict(books.warehouse.rows("select provider, usd from bridge where line = 'billed'")) == {
        "anthropic": Decimal("110.0717378"),
        "openai": Decimal("105.975807"),
        "google": Decimal("244.885327"),
    }
    assert books.warehouse.value("select count(*) from bill_months") == 3


def test_a_later_export_replaces_its_days_and_can_be_undone(books):
    first = books.cost_file(used(1, input=MILLION), used(2, input=MILLION), used(3, input=MILLION))
    (old,) = books.store(first)
    (new,) = books.store(books.cost_file(used(2, input=5 * MILLION), used(4, input=MILLION)))
    assert books.billed() == 2 + 10 + 0 + 2
    assert "replaces $4.00" in new.notes[0]

    books.store(first)
    assert books.billed() == 14
    imports.restore(books.home, books.warehouse.do, old.import_id)
    assert books.billed() == 2 + 2 + 2 + 2
    imports.remove(books.home, books.warehouse.do, old.import_id)
    books.warehouse.do(jobs.Rebuild())
    assert books.billed() == 12
    statuses = books.warehouse.rows("select status from bill_imports order by imported_at")
    assert statuses == [("removed",), ("current",)]
    books.store(first)
    assert books.billed() == 8


def test_a_second_organisation_is_neither_merged_nor_overwritten(books):
    books.store(books.cost_file(used(1, workspace="Default", input=MILLION)))
    other = books.cost_file(used(1, workspace="Default", input=3 * MILLION))
    with pytest.raises(SpecmeterError, match="--account default"):
        books.store(other)
    books.store(other, account="second")
    by_account = "select account, sum(billed_usd) from bill_lines group by all"
    assert dict(books.warehouse.rows(by_account)) == {"default": 2, "second": 6}
    with pytest.raises(SpecmeterError, match="--account"):
        books.store(books.cost_file(used(9, workspace="Default", input=MILLION)))


def test_files_that_name_different_accounts_are_kept_apart(books, tmp_path):
    sample = BILLS / "openai_dashboard_cost.csv"
    (tmp_path / "other.csv").write_text(sample.read_text().replace("org-example", "org-other"))
    books.store(sample, tmp_path / "other.csv")
    assert books.billed() == 2 * Decimal("105.975807")


def test_a_filtered_export_needs_the_account_and_replaces_only_its_workspace(books):
    rows = [used(1, input=MILLION), used(1, HAIKU, input=MILLION)]
    books.store(books.cost_file(*rows, used(1, workspace="Research", input=10 * MILLION)))
    one_workspace = books.cost_file(used(1, workspace="Research", input=11 * MILLION))
    one_model = books.cost_file(rows[0], used(1, workspace="Research", input=10 * MILLION))
    for path in (one_workspace, one_model):
        with pytest.raises(SpecmeterError, match="filtered"):
            books.store(path)
    books.store(one_workspace, account="default")
    assert books.billed() == 2 + 1 + 22


def test_a_renamed_workspace_is_not_counted_twice(books):
    for name in ("Research", "Labs"):
        rows = used(1, input=MILLION), used(1, workspace=name, input=2 * MILLION)
        books.store(books.cost_file(*rows))
    assert books.billed() == 6


def test_naming_the_account_of_a_file_moves_it(books):
    path = books.cost_file(used(1, input=MILLION))
    books.store(path)
    books.store(path, account="acme")
    books.store(path)
    assert books.warehouse.rows("select account, billed_usd from bill_lines") == [("acme", 2)]


def test_a_failed_import_changes_nothing(books):
    books.store(books.cost_file(used(1, workspace="Default", input=MILLION)))
    good = books.cost_file(used(2, workspace="Default", input=MILLION))
    with pytest.raises(SpecmeterError):
        books.store(good, books.cost_file(used(1, workspace="Other", input=9 * MILLION)))
    assert books.warehouse.value("select count(*) from bill_imports") == 1
    assert not list(books.home.inbox.iterdir())


def test_part_of_a_month_cannot_replace_a_line_for_all_of_it(books):
    books.store(BILLS / "gcp_cost_table.csv")
    part = books.file([["Day", "Cost"], ["2026-11-09", "5.00"]])
    options = {"provider": "google", "mapping": {"day": "Day", "amount": "Cost"}}
    with pytest.raises(SpecmeterError, match="whole period"):
        books.store(part, account="000000-000000-000000", **options)


def test_typed_lines_survive_a_new_export_and_count_once(books):
    books.store(books.cost_file(used(30, input=MILLION)), account="acme")
    books.add("credit", "0.50")
    books.add("credit", "0.50")
    books.add("seats", "100", currency="EUR", rate=Decimal("1.1"))
    books.store(books.cost_file(used(30, input=2 * MILLION)))
    by_account = "select account, sum(billed_usd) from bill_lines group by all"
    assert books.warehouse.rows(by_account) == [("acme", Decimal("113.50"))]
    with pytest.raises(SpecmeterError, match="--rate"):
        books.add("tax", "1", currency="EUR")


def test_two_imports_at_once_see_each_other(home):
    loader.drain(home)
    names = ("anthropic_console_cost.csv", "anthropic_cost_report.json")
    bills = [[reading.read(BILLS / name, Options())] for name in names]
    with ThreadPoolExecutor(2) as pool:
        list(pool.map(partial(imports.store, home, partial(loader.submit, home)), bills))
    statuses = reader.query(home, "select status from bill_imports order by imported_at").rows
    assert statuses == [("replaced",), ("current",)]
