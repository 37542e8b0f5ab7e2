"""Rows that are not exported charges: totals, credits and tax typed in, notes and idle days."""

import re
from typing import Any

import polars as pl

from specmeter.warehouse.bills.cells import BETWEEN_CELLS, WHOLE_ROW, Source
from specmeter.warehouse.bills.formats import meaning
from specmeter.warehouse.bills.formats.format import COPIED, DATES, NUMBERS, OWNERS
from specmeter.warehouse.bills.tables import dates, numbers
from specmeter.warehouse.bills.tables.table import ROW, key
from specmeter.warehouse.errors import SpecmeterError

TYPED = "typed"
"""A line type, or one of the three below. Null on an exported row."""
TOTAL = "total"
UNNAMED = "unnamed"
"""An amount with no date and no known label: a total if it is one, or else not understood."""
_SKIP = "skip"

# Google's footers can stand one column to the left, which puts the rounded amount under ours.
_SHIFTED_FOOTER = ["text", "number", "number", ""]

_FOUND = pl.Schema({ROW: pl.UInt32, TYPED: pl.String, "label": pl.String, "value": pl.String})


def sort_out(source: Source, rows: pl.DataFrame) -> pl.DataFrame:
    """Drop what holds no amount, and give the other odd rows their `TYPED` and `label`."""
    measure, whole = source.measure, pl.col(WHOLE_ROW)
    is_empty = pl.all_horizontal(pl.col(role).is_null() for role in NUMBERS if role in rows)
    has_label = whole.str.contains(f"{meaning.TOTAL}|{meaning.ANY_CHARGE}")
    odd = rows.filter(whole.is_not_null(), pl.col("day").is_null() | has_label | is_empty)
    cell = pl.element().str.strip_chars()
    shape = (
        pl.when(cell.is_in(["", "--"]))
        .then(pl.lit(""))
        .when(numbers.is_number(cell))
        .then(pl.lit("number"))
        .when(dates.is_date(cell) | cell.str.contains(f"^(?:{numbers.CURRENCY})$"))
        .then(pl.lit(""))
        .otherwise(pl.lit("text"))
    )
    cells = whole.str.split(BETWEEN_CELLS)
    odd = odd.with_columns(cells=cells.list.eval(cell), shapes=cells.list.eval(shape))
    found = [(row[ROW], *each) for row in odd.iter_rows(named=True) if (each := _sort(source, row))]
    verdicts = pl.DataFrame(found, _FOUND, orient="row").cast({TYPED: pl.Categorical})
    rows = rows.drop(WHOLE_ROW).join(verdicts, on=ROW, how="left", maintain_order="left")
    is_exported = pl.col(TYPED).is_null()
    if found:
        # A label or its amount may stand in any column, where it is no account or currency.
        names = (*COPIED, "provider", "issuer", "service")
        copied = [pl.col(role).cast(pl.String) for role in names if role in rows]
        rows = rows.with_columns(
            pl.when(is_exported | ~_is_typed_in(text)).then(text.meta.output_name())
            for text in copied
        )
        # Only money is read from such a row, so that a rate in a column of tokens is no count.
        others = [role for role in NUMBERS if role in rows and role not in (measure, "usd")]
        if "usd" in rows:
            is_amount = is_exported | numbers.is_number(pl.col("usd"))
            rows = rows.with_columns(pl.when(is_amount).then("usd"))
        rows = rows.filter(pl.col(TYPED).ne_missing(_SKIP)).with_columns(
            pl.when(is_exported).then(measure).otherwise("value").alias(measure),
            *(pl.when(is_exported).then(role) for role in others),
        )
    for row in source.table.cut_rows:
        if not rows.lazy().filter(pl.col(ROW) == row, is_exported).select(ROW).collect().is_empty():
            raise SpecmeterError(f"It ends in the middle of row {row}. Download it again.")
    return rows.drop("value").cast({"label": pl.Categorical})


def _is_typed_in(text: pl.Expr) -> pl.Expr:
    is_label = (text == pl.col("label")) | text.str.contains(meaning.ANY_CHARGE)
    return is_label | text.eq_missing(pl.col("value"))


def _sort(source: Source, row: dict[str, Any]) -> tuple[str, str | None, str | None] | None:
    """The row's type, label and amount; None for an exported row after all."""
    cells, shapes, measure = row["cells"], row["shapes"], source.measure
    texts = {at: cells[at] for at, shape in enumerate(shapes) if shape == "text"}
    is_dated = row["day"] is not None
    value = row[measure]
    if value and key(value) in (key(source.table.header[at]) for at in source.positions[measure]):
        return _SKIP, None, None  # The header again, where two exports were joined.
    is_words = value in texts.values() or re.fullmatch(r"[$€£]|[A-Za-z]{3}", value or "")
    if is_words and not re.match(r"#|\W*\d", value):
        value = None
    at = source.positions[measure][0]
    if (
        source.format.totals_rounded_rows
        and not is_dated
        and shapes[at - 2 : at + 2] == _SHIFTED_FOOTER
    ):
        value = cells[at - 1] if len(cells[at - 1]) > len(cells[at]) else value
    has_dollars = any(shapes[place] == "number" for place in _places(source, ("usd",)))
    # A team may be called Tax, so its name is a label only where the row has no other words.
    owners = _places(source, OWNERS)
    words = [text for at, text in texts.items() if at not in owners] or list(texts.values())
    totals = [text for text in texts.values() if re.search(meaning.TOTAL, text)]
    totals = [text for text in totals if "token" not in text.lower() or not is_dated]
    named = [text for text in words if meaning.charge(text)]
    taken = _places(source, (*DATES, *OWNERS, "invoice"))
    loose = [at for at, shape in enumerate(shapes) if shape == "number" and at not in taken]
    if not is_dated:
        # `Credit,-5` leaves its amount in the second column, whatever that is for.
        loose = loose or [at for at, shape in enumerate(shapes) if shape == "number"]

    if totals and (len(texts) <= 3 or totals[0] in words):
        beside = [at for at in loose if at - 1 in texts and at not in _places(source, NUMBERS)]
        value = value or (cells[beside[0]] if len(loose) == len(beside) == 1 else None)
        return (TOTAL, totals[0], value) if value else (_SKIP, None, None)
    if named and source.format.kind != "usage":
        if value is None and not has_dollars:
            if not loose and len(named[0].split()) > 3:
                return _SKIP, None, None  # A sentence, such as "All amounts exclude VAT".
            amounts = {cells[at] for at in loose}
            if len(amounts) != 1:
                raise SpecmeterError(
                    f"{source.cell(measure, row[ROW])} should hold the amount of {named[0]!r}."
                )
            value = amounts.pop()
        return meaning.charge(named[0]), max(named, key=len), value
    if is_dated:
        is_idle = not texts.keys() & _places(source, tuple(source.positions))
        return (_SKIP, None, None) if is_idle else None
    if value is None and len(loose) == 1 and re.match(r"\W*[-(]", cells[loose[0]]):
        value = cells[loose[0]]
    if value is None and not has_dollars:
        return _SKIP, None, None
    return UNNAMED, ", ".join(texts.values()) if len(texts) <= 3 else None, value


def _places(source: Source, roles: tuple[str, ...]) -> set[int]:
    return {at for role in roles for at in source.positions.get(role, ())}
