"""Dates as people and spreadsheets write them."""

import datetime as dt
from collections.abc import Mapping

import polars as pl

from specmeter.warehouse.bills.tables.numbers import Where
from specmeter.warehouse.errors import SpecmeterError

_MONTHS = ["jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec"]
_NAME = rf"(?:{'|'.join(_MONTHS)})[a-z]*\.?"
_DATE = (
    r"(?i)^(?:(?P<y1>\d{4})[-/.](?P<m1>\d\d?)(?:[-/.](?P<d1>\d\d?))?"
    r"|(?P<y2>20\d\d)(?P<m2>\d\d)(?P<d2>\d\d)"
    r"|(?P<m5>\d\d?)[-/](?P<y5>\d{4})"
    r"|(?P<a>\d\d?)(?P<by>[-/.]) ?(?P<b>\d\d?)[-/.] ?(?P<y3>\d{4}|\d\d)"
    rf"|(?:(?P<d4>\d\d?)\.?[- ])?(?P<n4>{_NAME})[- ](?:(?P<d5>\d\d?),? )?(?P<y4>\d{{4}}|\d\d))"
    r"(?:(?:T|,?\s+)(?P<hour>\d\d?):(?P<minute>\d\d)(?::(?P<second>\d\d)(?:[.,]\d+)?)?"
    r"\s*(?P<half>[ap]m)?\s*(?P<zone>Z|UTC|GMT)?(?:(?P<oh>[-+]\d\d):?(?P<om>\d\d)?)?)?$"
)
_MONTH = rf"(?i)^(\d{{4}}[-/.]\d\d?|(\d\d?[-/]|{_NAME}[- ])(\d{{4}}|\d\d))$"
# A spreadsheet's serial number, or Unix time in seconds or milliseconds.
_COUNTED = r"^(\d{5}|\d{10}|\d{13})([.,]\d+(e0)?)?$"


def is_date(text: pl.Expr) -> pl.Expr:
    return (text.str.contains(_DATE) | text.str.contains(_COUNTED)).fill_null(False)


def is_month(text: pl.Expr) -> pl.Expr:
    """Whether a date has no day, like `Nov 2026`."""
    return text.str.contains(_MONTH)


def parse(
    cells: pl.DataFrame, where: Where, zone: str, *, day_first: bool | None, usual: bool | None
) -> pl.DataFrame:
    """The columns as local times in `zone`; null where a cell does not look like a date.

    One date that can be read only one way settles the order for all. So does a column `month`
    of first days. Failing that and `day_first`, the order is the format's `usual` one.
    """
    parts = {column.name: _parts(column) for column in cells}
    is_day_first = _order(parts, usual if day_first is None else day_first)
    parsed = []
    for name, part in parts.items():
        unsure = part.filter(pl.col("by") != ".", pl.col("a") != pl.col("b"))["text"]
        moments = part.select("text", moment=_moment(bool(is_day_first), zone))
        wrong = moments.filter(is_date(pl.col("text")), pl.col("moment").is_null())["text"]
        column = cells[name].cast(pl.String)
        for text in unsure if is_day_first is None else ():
            raise SpecmeterError(
                f"{where(name, column.index_of(text) or 0)} holds {text!r}, which could have the "
                "day or the month first. Pass --day-first or --month-first."
            )
        for text in wrong:
            raise SpecmeterError(
                f"{where(name, column.index_of(text) or 0)} holds {text!r}, which is not a date "
                "from 2000 to 2099 written like the file's others. Correct it."
            )
        parsed.append(column.replace_strict(*moments, default=None, return_dtype=pl.Datetime("us")))
    return pl.DataFrame(parsed)


def _parts(column: pl.Series) -> pl.DataFrame:
    texts = column.drop_nulls().unique(maintain_order=True).cast(pl.String).alias("text")
    parts = texts.str.extract_groups(_DATE).struct.unnest()
    numeric = pl.exclude("by", "n4", "half", "zone", "oh")
    return parts.with_columns(numeric.cast(pl.Int32, strict=False), texts)


def _order(parts: Mapping[str, pl.DataFrame], otherwise: bool | None) -> bool | None:
    a, b = pl.col("a"), pl.col("b")
    slashed = {name: part.filter(pl.col("by") != ".") for name, part in parts.items()}
    for part in slashed.values():
        for first in part.filter((a > 12) != (b > 12))["a"]:
            return bool(first > 12)
    if "month" in slashed:
        for first in slashed["month"].filter((a == 1) != (b == 1))["a"]:
            return bool(first == 1)
    return otherwise


def _moment(day_first: bool, zone: str) -> pl.Expr:
    swap = (pl.col("by") == ".") | day_first
    named = pl.col("n4").str.slice(0, 3).str.to_lowercase()
    year = pl.coalesce("y1", "y2", "y3", "y4", "y5")
    month = pl.coalesce(
        "m1",
        "m2",
        "m5",
        pl.when(swap).then("b").otherwise("a"),
        named.replace_strict(_MONTHS, range(1, 13), default=None),
    )
    day = pl.coalesce("d1", "d2", pl.when(swap).then("a").otherwise("b"), "d4", "d5", 1)
    date = pl.format("{}-{}-{}", pl.when(year < 100).then(year + 2000).otherwise(year), month, day)
    afternoon = (pl.col("half").str.to_lowercase() == "pm").cast(pl.Int32) * 12
    hour = pl.coalesce(pl.col("hour") % 12 + afternoon, "hour", 0)
    written = date.str.to_datetime("%Y-%m-%d", time_unit="us", strict=False) + pl.duration(
        hours=hour, minutes=pl.col("minute").fill_null(0), seconds=pl.col("second").fill_null(0)
    )
    sign = pl.when(pl.col("oh").str.starts_with("-")).then(-1).otherwise(1)
    offset = pl.col("oh").cast(pl.Int32, strict=False) * 60 + sign * pl.col("om").fill_null(0)
    offset = pl.coalesce(offset, pl.when(pl.col("zone").is_not_null()).then(0))

    text = pl.when(pl.col("text").str.contains(_COUNTED)).then("text")
    count = text.str.replace(",", ".").cast(pl.Float64, strict=False)
    unix = pl.when(count >= 1e12).then(count / 1000).when(count >= 1e9).then(count)
    serial = pl.when(count < 1e5).then(((count - 25569) * 86400).round())
    utc = pl.coalesce(written - pl.duration(minutes=offset), _from_unix(unix))
    local = utc.dt.replace_time_zone("UTC").dt.convert_time_zone(zone).dt.replace_time_zone(None)
    moment = pl.coalesce(local, written, _from_unix(serial))
    return pl.when(moment.dt.date().is_between(dt.date(2000, 1, 1), dt.date(2099, 12, 31))).then(
        moment
    )


def _from_unix(seconds: pl.Expr) -> pl.Expr:
    return (seconds.cast(pl.Int64) * 1_000_000).cast(pl.Datetime("us"))
