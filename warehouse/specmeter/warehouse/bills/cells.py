"""From a table's columns to the roles that its format gives them."""

import datetime as dt
from dataclasses import dataclass

import polars as pl

from specmeter.warehouse.bills import periods
from specmeter.warehouse.bills.formats import meaning
from specmeter.warehouse.bills.formats.format import COUNTS, DATES, NUMBERS, Format
from specmeter.warehouse.bills.options import Options
from specmeter.warehouse.bills.tables import dates, numbers
from specmeter.warehouse.bills.tables.table import ROW, Table, frame, key
from specmeter.warehouse.errors import SpecmeterError

MAX_ROWS = 10_000_000
WHOLE_ROW = "whole_row"
BETWEEN_CELLS = "\x1f"

_JUST_TOTAL = rf"(?i)^\W*(grand |daily )?(?:{meaning.TOTAL})\W*$"


@dataclass
class Source:
    """A table, and how to read it."""

    table: Table
    format: Format
    options: Options

    def __post_init__(self) -> None:
        found = {role: self.table.find(names) for role, names in self.format.columns.items()}
        self.positions = {role: places for role, places in found.items() if places}
        # What a row must hold, and what its total is checked by.
        measures = ("amount", "usd", "output", "quantity", "input", *COUNTS)
        self.measure = next(role for role in measures if role in self.positions)
        self.above = {}
        """`Currency,EUR` and the like, from the rows above the header."""
        for row in self.table.above:
            filled = [cell.strip() for cell in row if cell.strip()]
            pair = filled[0].split(":", 1) if len(filled) == 1 else filled
            if len(pair) == 2:
                self.above[key(pair[0])] = pair[1].strip()

    def cell(self, role: str, row: int) -> str:
        if role not in self.positions:
            return f"Row {row}"
        return self.table.cell(row, self.positions[role][0])

    def where(self, rows: pl.DataFrame) -> numbers.Where:
        return lambda role, at: self.cell(role, rows[ROW][at])


def gather(source: Source) -> pl.DataFrame:
    """A column of text for each role. Rows that may have been typed in keep all their cells."""
    table = source.table
    chunks = [_roles(source, frame([], len(table.header), 0))]
    count = 0
    for chunk in table.chunks:
        chunks.append(_roles(source, chunk))
        if (count := count + chunk.height) > MAX_ROWS:
            raise SpecmeterError(f"It has over {MAX_ROWS:,} rows. Export fewer days at a time.")
    return pl.concat(chunks, rechunk=False)


def _roles(source: Source, chunk: pl.DataFrame) -> pl.DataFrame:
    roles = {
        role: pl.coalesce(_text(role, at, is_last=at == places[-1]) for at in places)
        for role, places in source.positions.items()
    }
    rows = chunk.select(ROW, **roles)
    if "day" not in rows:
        rows = _dated_by_month(source, rows)
    if source.format.time_zone == "UTC":
        # Without their times, a million requests have thirty dates to parse.
        rows = rows.with_columns(pl.col("day").str.replace(r"[T ]\d\d:\d\d[\d:.]*Z?$", ""))
    is_odd = rows.select(_is_odd(source, rows.columns)).to_series()
    if not (source.format.always or source.table.is_json):
        # Nothing marks an exported row, so a dated total shows only by its label.
        is_odd |= chunk.select(pl.any_horizontal(pl.exclude(ROW).str.contains(_JUST_TOTAL)))[:, 0]
        is_odd = is_odd.fill_null(False)
    cells = pl.exclude(ROW).fill_null("").str.replace_all(BETWEEN_CELLS, " ")
    whole = chunk.filter(is_odd).select(
        ROW, pl.concat_str(cells, separator=BETWEEN_CELLS).alias(WHOLE_ROW)
    )
    rows = rows.join(whole, on=ROW, how="left", maintain_order="left")
    is_blank = pl.col(WHOLE_ROW).str.contains(rf"^[\s{BETWEEN_CELLS}]*$").fill_null(False)
    # Most words repeat, and as categories they take four bytes a row.
    repeated = pl.exclude(ROW, WHOLE_ROW, "request_id", *NUMBERS)
    return rows.filter(~is_blank).with_columns(repeated.cast(pl.Categorical))


def _text(role: str, at: int, *, is_last: bool) -> pl.Expr:
    text = pl.col(str(at)).str.strip_chars()
    is_empty = (text == "") | (text == "--")
    if role in DATES and not is_last:
        is_empty |= text.str.contains(r"^\d[.,]\d+[eE]")  # Unix time, ruined by a spreadsheet.
    return pl.when(~is_empty).then(text)


def _is_odd(source: Source, roles: list[str]) -> pl.Expr:
    if source.table.is_json:
        return pl.col(ROW).is_null()
    always = [role for role in source.format.always if role in roles]
    label = _JUST_TOTAL if always else f"{meaning.TOTAL}|{meaning.ANY_CHARGE}"
    return pl.any_horizontal(
        ~dates.is_date(pl.col("day")),
        *(pl.col(role).is_null() for role in always),
        *(
            pl.col(role).str.contains(label).fill_null(False)
            for role in ("model", "description", "type")
            if role in roles
        ),
    )


def _dated_by_month(source: Source, rows: pl.DataFrame) -> pl.DataFrame:
    month = source.options.month
    if month is None:
        raise SpecmeterError(
            "It has no column of dates. Export it by day, or pass --month. If it has one, name it "
            "with --map day=COLUMN, or month=COLUMN where a row is for a whole month."
        )
    end = periods.month_end if source.format.end_is_inclusive else periods.next_month
    # Blank rows and bare totals stay undated.
    always = [role for role in source.format.always if role in rows]
    words = [role for role in source.positions if role not in NUMBERS]
    is_named = pl.any_horizontal(pl.col(always or words or source.measure).is_not_null())
    return rows.with_columns(
        day=pl.when(is_named).then(pl.lit(str(month.replace(day=1)))),
        end=pl.when(is_named).then(pl.lit(str(end(month)))),
    )


def with_days(source: Source, rows: pl.DataFrame) -> pl.DataFrame:
    """`day`, `last_day` and `month` as dates, null where the row has none."""
    format = source.format
    present = [role for role in DATES if role in rows]
    times = dates.parse(
        rows.select(present),
        source.where(rows),
        format.time_zone,
        day_first=source.options.day_first,
        usual=format.day_first,
    )
    day = last_day = pl.col("day").dt.date()
    if format.is_monthly:
        day, last_day = day.dt.month_start(), day.dt.month_end()
    elif "end" in times:
        end = pl.col("end") - dt.timedelta(seconds=0 if format.end_is_inclusive else 1)
        last_day = pl.when(day.is_not_null()).then(pl.max_horizontal(day, end.dt.date()))
    else:
        is_month = rows.select(dates.is_month(pl.col("day").cast(pl.String))).to_series()
        last_day = pl.when(is_month).then(day.dt.month_end()).otherwise(day)
    return rows.drop(present).with_columns(
        times.select(
            day,
            last_day=last_day,
            month=pl.col("month").dt.date() if "month" in times else pl.lit(None, pl.Date),
        )
    )


def to_numbers(source: Source, cells: pl.DataFrame, where: numbers.Where) -> pl.DataFrame:
    return numbers.parse(
        cells,
        where,
        decimal="." if source.table.is_json else source.options.decimal,
        counts=COUNTS,
        point_is_usual=source.table.separator == ",",
    )
