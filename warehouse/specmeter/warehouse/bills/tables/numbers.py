"""Numbers as people write them, read exactly."""

from collections.abc import Callable, Collection

import polars as pl

from specmeter.warehouse.errors import SpecmeterError

NUMBER = pl.Decimal(38, 18)
LIMIT = 10**13

Where = Callable[[str, int], str]
"""The address of the cell in a column, at a position."""

SIGNS = {
    "US$": "USD", "CA$": "CAD", "C$": "CAD", "AU$": "AUD", "A$": "AUD", "NZ$": "NZD",
    "HK$": "HKD", "MX$": "MXN", "S$": "SGD", "R$": "BRL", "CN¥": "CNY", "€": "EUR", "£": "GBP",
    "₹": "INR", "₩": "KRW", "₪": "ILS", "₺": "TRY", "zł": "PLN", "Kč": "CZK",
}  # fmt: skip
_CODES = "|".join({*SIGNS.values(), "JPY", "CHF", "SEK", "NOK", "DKK", "ZAR", "AED", "HUF", "TWD"})
CURRENCY = rf"[A-Z]{{0,2}}\p{{Sc}}|zł|Kč|kr\.?|(?i:{_CODES})"
CURRENCY_IN_TITLE = rf"(?:^|[\s(\[_])({CURRENCY})[)\]]?\s*$"

_PLAIN = r"^-?[0-9]+(\.[0-9]+)?$"
_EITHER = r"^[1-9]\d{0,2}[.,]\d{3}$"
_WITH_POINT = r"^(\d*|[1-9]\d{0,2}(,\d{2,3})*,\d{3})(\.\d*)?(e[-+]?\d+)?$"
_WITH_COMMA = r"^(\d*|[1-9]\d{0,2}(\.\d{3})+)(,\d*)?(e[-+]?\d+)?$"


def _bare(text: pl.Expr) -> pl.Expr:
    """Without currency, spaces and typographic forms, but with any sign."""
    text = text.str.normalize("NFKC").str.replace(CURRENCY, "").str.to_lowercase()
    text = text.str.replace_all(r"[\s'\u2019]|tokens?$", "")
    return text.str.replace_all(r"[\u2212\u2013\u2014]", "-")


def is_number(text: pl.Expr) -> pl.Expr:
    return _bare(text).str.contains(r"^[-+(]*[\d.,]*\d[\d.,]*(e[-+]?\d+)?(\)|-|cr)?$")


def parse(
    cells: pl.DataFrame,
    where: Where,
    *,
    decimal: str | None,
    counts: Collection[str] = (),
    point_is_usual: bool = False,
) -> pl.DataFrame:
    """The columns as numbers. 1,234 is read as its column, or else the file, writes others."""
    shapes = {column.name: _shapes(column) for column in cells}
    marks = {
        name: set(shape.select(pl.col("mark").drop_nulls().unique()).collect()["mark"])
        for name, shape in shapes.items()
    }
    in_file = set().union(*marks.values())
    parsed = []
    for name, shape in shapes.items():
        shown = marks[name] or in_file
        mark = decimal or (next(iter(shown)) if len(shown) == 1 else None)
        digits = pl.col("digits")
        if mark:
            unsure = pl.lit(mark)
        elif name in counts:
            unsure = pl.when(digits.str.contains(",")).then(pl.lit(".")).otherwise(pl.lit(","))
        else:
            unsure = pl.when(point_is_usual & ~digits.str.contains(",")).then(pl.lit("."))
        used = pl.when("is_unsure").then(unsure).otherwise(pl.col("mark").fill_null("."))
        plain = (
            pl.when(used == ",")
            .then(digits.str.replace_all(".", "", literal=True).str.replace(",", ".", literal=True))
            .when(used == ".")
            .then(digits.str.replace_all(",", "", literal=True))
        )
        value = plain.cast(NUMBER, strict=False)
        value = pl.when("is_negative").then(-value).otherwise(value)
        values = shape.select(pl.when("is_valid").then(value)).collect().to_series()
        wrong = (values.is_null() & cells[name].is_not_null()) | (values.abs() >= LIMIT)
        for at in wrong.arg_true():
            problem = f"{where(name, at)} holds {cells[name][at][:80]!r}, which"
            if shape.slice(at, 1).collect()["is_unsure"][0]:
                raise SpecmeterError(
                    f"{problem} could have decimals or thousands. "
                    "Pass --decimal . or --decimal , for the decimal mark."
                )
            raise SpecmeterError(f"{problem} is not a number below {LIMIT:,}. Correct it.")
        parsed.append(values.alias(name))
    return pl.DataFrame(parsed)


def _shapes(column: pl.Series) -> pl.LazyFrame:
    """Each cell's digits, its sign, and the decimal mark that it proves."""
    text, digits = pl.col("text"), pl.col("digits")
    cells = column.alias("text").to_frame().lazy()
    if column.str.contains(_PLAIN).all():
        cells = cells.select(
            digits=text.str.strip_prefix("-"),
            is_negative=text.str.starts_with("-"),
            point=True,
            comma=~text.str.contains(".", literal=True),
        )
    else:
        negative = r"^-(.*)$|^\((.*)\)$|^(.*)(?:-|cr)$"
        # An accounting format shows zero as a dash.
        cells = cells.select(_bare(text).replace("-", "0")).select(
            digits=text.str.replace(negative, "$1$2$3").str.strip_prefix("+"),
            is_negative=text.str.contains(negative),
        )
        cells = cells.with_columns(
            point=digits.str.contains(_WITH_POINT), comma=digits.str.contains(_WITH_COMMA)
        )
    point, comma = pl.col("point"), pl.col("comma")
    is_unsure = digits.str.contains(_EITHER)
    mark = pl.when(point & ~comma).then(pl.lit(".")).when(comma & ~point).then(pl.lit(","))
    return cells.select(
        "digits",
        "is_negative",
        is_valid=point | comma,
        is_unsure=is_unsure,
        mark=pl.when(~is_unsure).then(mark),
    )
