"""A month as an xlsx workbook: summary, bridge, allocation and detail."""

import datetime as dt
import io
from decimal import Decimal
from typing import Any

import xlsxwriter  # type: ignore[import-untyped]

from specmeter.warehouse.finance import stories
from specmeter.warehouse.finance.months import Month
from specmeter.warehouse.rows import Rows

_MONEY = "#,##0.00_);[Red]-#,##0.00_)"
_TITLES = {"spec": "SPEC", "sha256": "SHA-256", "usd": "USD"}
_WIDEST = 60

_INVOICES = """
select provider, account, invoice, invoice_total, currency, closed_at
from closings where reopened_at is null order by all
"""
_FILES = """
with closed as (from closings where reopened_at is null)
select provider, account, unnest(files, recursive := true) from closed
union
select s.provider, s.account, file, sha256
from (select distinct import_id, provider, account as own_account from bill_lines)
inner join (select distinct provider, account, own_account from bill_sides) as s
    using (provider, own_account)
inner join ledger_bill_imports() using (import_id)
where (s.provider, s.account) not in (select (provider, account) from closed)
order by all
"""


def build(month: Month, by: str) -> bytes:
    """The workbook, with the allocation by one of `months.DIMENSIONS`."""
    content = io.BytesIO()
    with xlsxwriter.Workbook(content, {"in_memory": True}) as book:
        summary = _Sheet(book, "Summary")
        summary.heading(f"AI spend for {month.month:%B %Y}")
        summary.table(month.accounts())
        sentences = [(s.provider, s.account, s.sentence) for s in stories.told(month)]
        for heading, rows in (
            ("Invoices", month.fetch(_INVOICES)),
            ("Flat plans", month.plans()),
            ("Explanations", Rows(["provider", "account", "explanation"], sentences)),
            ("Files", month.fetch(_FILES)),
        ):
            if rows.rows:
                summary.heading(heading)
                summary.table(rows, spills=heading in ("Explanations", "Files"))
        _Sheet(book, "Bridge").table(month.bridge_for_people(), is_alone=True)
        _Sheet(book, "Allocation").table(month.chargeback(by), is_alone=True)
        _Sheet(book, "Detail").table(month.detail(), is_alone=True)
    return content.getvalue()


class _Sheet:
    def __init__(self, book: Any, name: str) -> None:
        self._book = book
        self._sheet = book.add_worksheet(name)
        self._sheet.set_landscape()
        self._sheet.fit_to_pages(1, 0)
        self._row = 0
        self._widths: dict[int, int] = {}
        self._formats: dict[tuple[str, bool], Any] = {}

    def heading(self, text: str) -> None:
        style = self._book.add_format({"bold": True, "font_size": 13})
        self._sheet.write_string(self._row, 0, text, style)
        self._row += 1

    def table(self, rows: Rows, *, is_alone: bool = False, spills: bool = False) -> None:
        """With `spills`, the last column's text runs on to the right instead of widening it."""
        for at, name in enumerate(rows.columns):
            is_text = any(isinstance(row[at], str | bool) for row in rows.rows)
            style = {"bold": True, "bg_color": "#E8EDF4", "bottom": 1}
            header = self._book.add_format(style | {"align": "left" if is_text else "right"})
            words = (_TITLES.get(word, word) for word in name.split("_"))
            title = " ".join(words)
            self._sheet.write_string(self._row, at, title[0].upper() + title[1:], header)
            self._widen(at, len(title) + 2)
        for record in rows.records():
            self._row += 1
            for at, (name, value) in enumerate(record.items()):
                width = self._write(at, name, value, is_total=record.get("line") == "billed")
                if not (spills and at == len(record) - 1):
                    self._widen(at, width)
        if is_alone:
            self._sheet.freeze_panes(1, 0)
            self._sheet.repeat_rows(0)
            self._sheet.autofilter(0, 0, self._row, len(rows.columns) - 1)
        self._row += 2

    def _write(self, at: int, name: str, value: object, *, is_total: bool) -> int:
        """Write a cell, and say how wide it is. Text is never taken for a formula or a link."""
        match value:
            case None:
                return 0
            case bool():
                write, value, shape = self._sheet.write_string, "yes" if value else "no", "@"
            case dt.date():
                write, shape = self._sheet.write_datetime, "yyyy-mm-dd"
            case Decimal():
                write, shape = self._sheet.write_number, _MONEY
            case int() | float():
                write, shape = self._sheet.write_number, "0.0%" if "ratio" in name else "#,##0"
            case _:
                write, shape = self._sheet.write_string, "@"
        if (shape, is_total) not in self._formats:
            style = {"num_format": shape, "bold": is_total, "top": int(is_total)}
            self._formats[shape, is_total] = self._book.add_format(style)
        write(self._row, at, value, self._formats[shape, is_total])
        return len(value) if isinstance(value, str) else 14

    def _widen(self, at: int, width: int) -> None:
        if width > self._widths.get(at, 0):
            self._widths[at] = width
            self._sheet.set_column(at, at, min(width, _WIDEST) + 2)
