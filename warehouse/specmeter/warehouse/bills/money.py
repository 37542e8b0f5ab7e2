"""The file's currency, and its amounts in US dollars."""

import re
from decimal import Decimal

import polars as pl

from specmeter.warehouse.bills import entered
from specmeter.warehouse.bills.cells import Source
from specmeter.warehouse.bills.formats.format import MONEY
from specmeter.warehouse.bills.tables.numbers import CURRENCY, CURRENCY_IN_TITLE, NUMBER, SIGNS
from specmeter.warehouse.bills.tables.table import ROW, key
from specmeter.warehouse.errors import SpecmeterError


def currency(source: Source, rows: pl.DataFrame) -> str:
    """The one currency that the file shows, in a column, a title, a header or an amount."""
    if "amount" not in rows:
        return "USD"
    title = source.table.header[source.positions["amount"][0]]
    in_title = pl.Series([title]).str.extract(CURRENCY_IN_TITLE)[0]
    shown = {source.above.get("currency"): "Above the table", in_title: f"Column {title!r}"}
    texts = {"amount": rows["amount"].str.extract(f"({CURRENCY})")}
    if "currency" in rows:
        texts["currency"] = rows["currency"]
    for role, column in texts.items():
        for at in column.arg_unique():
            shown.setdefault(column[at], source.cell(role, rows[ROW][at]))
    # Many currencies are written $, so it says nothing.
    codes = {_code(text): place for text, place in shown.items() if text and text != "$"}
    named = [code for code in codes if re.fullmatch("[A-Z]{3}", code)]
    if len(named) > 1:
        raise SpecmeterError(
            f"{codes[named[0]]} has {named[0]}, but {codes[named[1]]} has {named[1]}. "
            "Save each currency in its own file."
        )
    given = source.options.currency and entered.currency(source.options.currency)
    if codes and not named and not given:
        sign, place = next(iter(codes.items()))
        raise SpecmeterError(f"{place} has {sign!r}. Name the currency with --currency.")
    return named[0] if named else given or "USD"


def _code(text: str) -> str:
    return SIGNS.get(text) or key(text).upper()


def in_dollars(
    source: Source, rows: pl.DataFrame, code: str
) -> tuple[pl.DataFrame, Decimal | None]:
    """Add `billed_usd`, `list_usd` and `rounding_usd`. Also returns the rate, if one was used."""
    if source.format.kind == "usage":
        return rows, None
    if source.format.in_cents:
        rows = rows.with_columns(pl.col(role) / 100 for role in MONEY if role in rows)
    amount, usd, listed = (
        pl.col(role) if role in rows else pl.lit(None, NUMBER) for role in ("amount", "usd", "list")
    )
    step = pl.lit(0 if source.table.is_json else _step(rows[source.measure]), NUMBER)
    if code == "USD":
        billed = pl.coalesce(amount, usd)
        return rows.with_columns(
            amount=billed, billed_usd=billed, list_usd=listed, rounding_usd=step
        ), None

    rate = None
    for row in rows.filter(usd.is_null())[ROW].head(1):
        if source.options.rate is None:
            raise SpecmeterError(
                f"{source.cell('amount', row)} is in {code}, with no amount in USD beside it. "
                f"Pass --rate with the dollars that one {code} is worth."
            )
        rate = entered.rate(source.options.rate, code)
    given = pl.lit(rate, NUMBER)
    own = usd / pl.when(amount != 0).then(amount)
    billed = pl.coalesce(usd, amount * given)
    return rows.with_columns(
        billed_usd=billed,
        list_usd=pl.when(listed == amount).then(billed).otherwise(listed * pl.coalesce(own, given)),
        rounding_usd=step * pl.coalesce(own, given, 1),
    ), rate


def _step(amounts: pl.Series) -> Decimal:
    """The finest digit in use, and a cent at most: a spreadsheet drops the zeros of 4.50."""
    places = 2
    while (amounts := amounts.filter(amounts.round(places) != amounts)).len():
        places += 1
    return Decimal(1).scaleb(-places)
