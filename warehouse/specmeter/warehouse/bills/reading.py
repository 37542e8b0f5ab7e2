"""From a file to a bill."""

import datetime as dt
import hashlib
import itertools
import zlib
from collections.abc import Sequence
from decimal import Decimal
from pathlib import Path

import polars as pl

from specmeter.warehouse.bills import cells, lines, money, pages, totals, typed
from specmeter.warehouse.bills.bill import Bill, total
from specmeter.warehouse.bills.cells import Source
from specmeter.warehouse.bills.formats import TABLES, mapped
from specmeter.warehouse.bills.formats.format import NUMBERS, Format, recognise
from specmeter.warehouse.bills.options import Options
from specmeter.warehouse.bills.tables import dates, delimited, files, numbers, workbook
from specmeter.warehouse.bills.tables.table import ROW, IsHeader, Table
from specmeter.warehouse.errors import SpecmeterError

_OTHER_FILES = {
    b"%PDF": "a PDF",
    b"PAR1": "Parquet",
    b"\xd0\xcf\x11\xe0": "an xls or locked workbook",
}
_STATED_TOTALS = ("totalamountdue", "amountdue", "invoicetotal", "totalcost", "total")


def read(path: Path, options: Options) -> Bill:
    """The bill in a file of any known format, or a `SpecmeterError` that says what to mend."""
    try:
        return _read(path, options)
    except SpecmeterError as error:
        raise SpecmeterError(f"{path.name}: {error}") from error
    except UnicodeError as error:
        problem = "It is not text in UTF-8, UTF-16 or Windows-1252. Save it as UTF-8."
        raise SpecmeterError(f"{path.name}: {problem}") from error
    except (OSError, EOFError, zlib.error) as error:
        raise SpecmeterError(f"{path.name}: It cannot be read ({error}).") from error


def _read(path: Path, options: Options) -> Bill:
    source, report = _open(path, options)
    rows = cells.with_days(source, cells.gather(source))
    dated = rows["day"].unique().drop_nulls()
    rows = typed.sort_out(source, rows)
    code = money.currency(source, rows)
    rows = _with_numbers(source, rows)
    if code == "USD" and "amount" in rows and "usd" in rows:
        rows = rows.with_columns(pl.coalesce("amount", "usd"))
    stated = _stated_total(source) if rows.height else None
    rows = lines.with_meanings(source, totals.check(source, rows, stated))
    days = report.days if report else _days(rows, dated, options)
    rows = _completed(source, rows, max(days, default=None))
    is_mapped = source.format.name == mapped.NAME
    notes = (mapped.note(source.format, source.table.header),) if is_mapped else _notes(rows)
    if source.format.adjust:
        rows = source.format.adjust(rows)
    rows, rate = money.in_dollars(source, rows, code)
    found = lines.build(source, rows)
    with path.open("rb") as file:
        sha256 = hashlib.file_digest(file, "sha256").hexdigest()
    return Bill(
        file=path.name,
        sha256=sha256,
        sheet=source.table.sheet,
        format=source.format.name,
        columns=source.format.columns if is_mapped else {},
        kind=source.format.kind,
        provider=source.format.provider or _only(found["provider"]),
        accounts=tuple(sorted(found["account"].unique().drop_nulls())),
        time_zone=source.format.time_zone,
        days=tuple(sorted(days)),
        refreshed_at=report.refreshed_at if report else None,
        currency=code,
        rate=rate,
        rows=rows.height,
        total_usd=None if source.format.kind == "usage" else total(found["billed_usd"]),
        notes=notes,
        lines=found,
    )


def _open(path: Path, options: Options) -> tuple[Source, pages.Report | None]:
    def as_mapped(row: Sequence[str]) -> Format | None:
        return mapped.format_for(row, options)

    def as_known(row: Sequence[str]) -> Format | None:
        return (as_mapped(row) if options.mapping else None) or recognise(TABLES, row)

    # Plain headings come last, as a summary above an export or on another sheet may have them.
    for format_of in (as_known, as_mapped):
        found = _content(path, options, format_of)
        if isinstance(found, pages.Report):
            return Source(found.table, found.format, options), found
        if found and (format := format_of(found.header)):
            return Source(found, format, options), None
    wanted = "".join(f"{name!r}, " for name in options.mapping.values() if name)
    raise SpecmeterError(
        f"No row near the top has these columns: {wanted}and one of amounts or tokens. Check --map."
        if wanted
        else "No row near the top has the columns of a known format, or headings such as Date and "
        "Cost. Rename them, or say which column holds what with --map amount=COLUMN."
    )


def _content(path: Path, options: Options, is_header: IsHeader) -> Table | pages.Report | None:
    content = files.blocks(path)
    head = next(content, b"")
    content = itertools.chain([head], content)
    if other := _OTHER_FILES.get(head[:4]):
        raise SpecmeterError(f"It is {other}. Export the bill as CSV or xlsx.")
    if head.startswith(b"PK\x03\x04"):
        return workbook.read(content, is_header, options.sheet)
    text = files.text(content)
    start = next(text)
    text = itertools.chain([start], text)
    if not start.strip():
        raise SpecmeterError("It is empty. Export it again.")
    if start.lstrip("[ \t\n")[:1] in ("{", "]"):
        return pages.read(text)
    return delimited.read(text, is_header)


def _with_numbers(source: Source, rows: pl.DataFrame) -> pl.DataFrame:
    present = [role for role in NUMBERS if role in rows]
    # Unknown is not zero. Counts that older files lack, such as cache writes, may be empty.
    needed = [[role] for role in ("input", "uncached_input", "output") if role in rows]
    if source.format.kind != "usage":
        needed = [[role for role in ("amount", "usd") if role in rows]]
    for roles in needed:
        is_empty = pl.all_horizontal(pl.col(roles).is_null()) & pl.col(typed.TYPED).is_null()
        for row in rows.select(pl.col(ROW).filter(is_empty).head(1)).to_series():
            raise SpecmeterError(
                f"{source.cell(roles[0], row)} is empty. Fill it in, with 0 for none."
            )
    return rows.with_columns(cells.to_numbers(source, rows.select(present), source.where(rows)))


def _stated_total(source: Source) -> Decimal | None:
    texts = [source.above[name] for name in _STATED_TOTALS if name in source.above]
    stated = pl.DataFrame({"total": texts}, {"total": pl.String})
    stated = stated.filter(numbers.is_number(pl.col("total")))
    if stated.is_empty() or source.format.kind == "usage":
        return None
    return total(cells.to_numbers(source, stated[:1], lambda *_: "The total above")["total"])


def _days(rows: pl.DataFrame, dated: pl.Series, options: Options) -> set[dt.date]:
    """From the first day to the last. A month's fee or tax does not show that the month is over."""
    used_until = rows["last_day"].filter(rows["line_type"] == "usage").unique().drop_nulls()
    known = [*dated, *used_until] or ([options.month] if options.month and rows.height else [])
    if not known:
        raise SpecmeterError("It has no dated rows under its header. Export it again.")
    return set(pl.date_range(min(known), max(known), eager=True))


def _completed(source: Source, rows: pl.DataFrame, last_day: dt.date | None) -> pl.DataFrame:
    """Rows typed in belong to the table's last day, provider, account and invoice."""
    above = {"account": "billingaccountid", "invoice": "invoicenumber"}
    for role in ("provider", "account", "invoice"):
        column = rows[role] if role in rows else pl.Series(role, [], pl.Categorical)
        if value := source.above.get(above.get(role, "")) or _only(column):
            known = pl.lit(value, pl.Categorical)
            rows = rows.with_columns(
                (pl.coalesce(role, known) if role in rows else known).alias(role)
            )
    for row in rows[ROW].filter(rows["provider"].is_null()).head(1):
        raise SpecmeterError(f"Row {row} does not say who charges. Pass --provider.")
    invoiced = pl.DataFrame({"date": [source.above.get("invoicedate")]}, {"date": pl.String})
    month = pl.lit(None, pl.Date)
    if source.format.name == "gcp_cost_table":
        # Usage that is reported late is on the next invoice, which is dated at its month's end.
        zone, order = source.format.time_zone, source.options.day_first
        when = dates.parse(invoiced, lambda *_: "Invoice date", zone, day_first=order, usual=None)
        month = pl.lit(when["date"].dt.date()[0], pl.Date)
    day = pl.col("day").fill_null(pl.lit(last_day, pl.Date))
    return rows.with_columns(
        day,
        last_day=pl.coalesce("last_day", day),
        month=pl.coalesce("month", month, day).dt.month_start(),
    )


def _notes(rows: pl.DataFrame) -> tuple[str, ...]:
    shared = rows[ROW].filter(rows["is_ai"].is_null())
    if shared.is_empty() or rows["is_ai"].all():
        return ()
    return (
        f"The file has non-AI lines too, and {len(shared):,} lines (the first in row {shared[0]}) "
        "name no service. They count in full toward the AI total.",
    )


def _only(column: pl.Series) -> str | None:
    values = column.unique().drop_nulls()
    return values[0] if len(values) == 1 else None
