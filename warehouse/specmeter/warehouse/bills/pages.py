"""The pages of an API report as one table, once it is certain that none is missing."""

import datetime as dt
import io
import itertools
import json
import re
from collections.abc import Iterator
from decimal import Decimal
from typing import Any, NamedTuple

import polars as pl

from specmeter.warehouse.bills.formats import REPORTS
from specmeter.warehouse.bills.formats.format import NUMBERS, Format, recognise
from specmeter.warehouse.bills.tables import dates, files
from specmeter.warehouse.bills.tables.table import Table, frame, key
from specmeter.warehouse.errors import SpecmeterError

MAX_BYTES = 128 * 2**20

_SPACE = re.compile(r"[\s,]*")
_Json = dict[str, Any]
_Span = tuple[dt.datetime, dt.datetime]


class Report(NamedTuple):
    format: Format
    table: Table
    days: set[dt.date]
    refreshed_at: dt.datetime | None


class _Page(NamedTuple):
    number: int
    has_more: bool
    spans: list[_Span]
    results: list[dict[str, str | None]]


def read(text: Iterator[str]) -> Report:
    """Pages may stand in an array, on lines or one after another, or be wrapped by `fetch`."""
    try:
        values = list(_values(text))
        fetched = [value for value in values if "fetched_report" in value]
        raw = [page for value in values for page in value.get("pages", [value])]
        pages = [_page(number, page) for number, page in enumerate(raw, 1)]
        asked = _spans(fetched)
        refreshed = _moments([page.get("data_refreshed_at") for page in raw])
        has_buckets = any("results" in bucket for page in raw for bucket in page["data"])
    except json.JSONDecodeError as error:
        raise SpecmeterError(f"It is not valid JSON ({error}). Download it again.") from error
    except (
        AttributeError,
        LookupError,
        TypeError,
        ValueError,
        ArithmeticError,
        RecursionError,
    ) as error:
        raise SpecmeterError("It is JSON, but not the pages of a cost or usage report.") from error
    format = _format(pages, [value["fetched_report"] for value in fetched])
    _require_all(pages, has_buckets)
    header = list(dict.fromkeys(name for page in pages for row in page.results for name in row))
    _require_once(pages, format, header)
    header = header or [names.split("|")[0] for names in format.needs]
    table = Table(header=header, chunks=_chunks(pages, header), is_json=True)
    spans = {span for page in pages for span in page.spans}
    if format.name.startswith("anthropic_analytics") and spans:
        # It has no rows for idle days.
        spans = {(min(spans)[0], max(spans)[1])}
    days = {day for span in (*spans, *asked) for day in _days(*span)}
    earliest = min(filter(None, refreshed), default=None)
    return Report(format, table, days, earliest and earliest.replace(tzinfo=dt.UTC))


def _values(blocks: Iterator[str]) -> Iterator[_Json]:
    buffer = io.StringIO()
    for block in blocks:
        buffer.write(block)
        files.require_within(buffer.tell(), MAX_BYTES, "JSON")
    text, at = buffer.getvalue(), 0
    decoder = json.JSONDecoder(parse_float=Decimal, parse_constant=str)
    while (space := _SPACE.match(text, at)) and space.end() < len(text):
        value, at = decoder.raw_decode(text, space.end())
        yield from value if isinstance(value, list) else [value]


def _page(number: int, page: _Json) -> _Page:
    if page.get("error"):
        raise SpecmeterError(f"Page {number} is an error from the API. Download it again.")
    results = []
    for bucket in page["data"]:
        shared = dict(_flat(bucket))
        if shared.get("group.rbac_group_id"):
            raise SpecmeterError(
                "It is grouped by rbac_group_id, whose rows overlap. Download it without that."
            )
        parts = bucket.get("results", bucket.get("model_breakdown", [{}]))
        results += [shared | dict(_flat(part)) for part in parts]
    has_more = page.get("has_more", page.get("next_page")) not in (None, False, "false")
    return _Page(number, has_more, _spans(page["data"]), results)


def _flat(value: _Json, prefix: str = "") -> Iterator[tuple[str, str | None]]:
    for name, part in value.items():
        if isinstance(part, dict):
            yield from _flat(part, f"{prefix}{name}.")
        elif not isinstance(part, list):
            yield prefix + name, None if part is None else str(part)


def _moments(values: list[Any]) -> list[dt.datetime | None]:
    texts = pl.DataFrame({"time": [value and str(value) for value in values]}, {"time": pl.String})
    times = dates.parse(texts, lambda *_: "A bucket", "UTC", day_first=None, usual=None)
    return times["time"].to_list()


def _spans(buckets: list[_Json]) -> list[_Span]:
    starts = [one.get("starting_at") or one.get("start_time") or one.get("date") for one in buckets]
    ends = [one.get("ending_at") or one.get("end_time") for one in buckets]
    moments = _moments(starts + ends)
    pairs = zip(moments[: len(starts)], moments[len(starts) :], strict=True)
    return sorted({(start, end or start + dt.timedelta(1)) for start, end in pairs if start})


def _days(start: dt.datetime, end: dt.datetime) -> list[dt.date]:
    last = (end - dt.timedelta(seconds=1)).date()
    return [start.date() + dt.timedelta(n) for n in range((last - start.date()).days + 1)]


def _format(pages: list[_Page], fetched: list[str]) -> Format:
    headers = {frozenset().union(*page.results) for page in pages if page.results}
    found = [recognise(REPORTS, list(header)) for header in headers]
    found += [format for format in REPORTS if format.name in fetched]
    names = sorted({format.name if format else "an unknown report" for format in found})
    if len(names) > 1:
        raise SpecmeterError(f"It mixes {' and '.join(names)}. Save each report in its own file.")
    if not found:
        raise SpecmeterError("It has no results, so there is nothing to import.")
    if found[0] is None:
        raise SpecmeterError("It is not a known cost or usage report. Save it as CSV, for --map.")
    return found[0]


def _require_all(pages: list[_Page], has_buckets: bool) -> None:
    """Buckets leave no gaps, so they show a missing page wherever it was. Rows cannot."""
    if has_buckets:
        pages = sorted(pages, key=lambda page: (not page.spans, page.spans[:1], not page.has_more))
    for page, following in itertools.zip_longest(pages, pages[1:]):
        is_missing = following is None
        if has_buckets and following and page.spans and following.spans:
            is_missing = following.spans[0][0] > page.spans[-1][1]
        if page.has_more and is_missing:
            raise SpecmeterError(
                f"The page after page {page.number} is missing (has_more is true). "
                "Save all pages in one file, or use `specmeter bill fetch`."
            )


def _require_once(pages: list[_Page], format: Format, header: list[str]) -> None:
    measured = {key(name) for role in NUMBERS for name in format.columns.get(role, "").split("|")}
    grouped = [name for name in header if key(name) not in measured and "tokens" not in name]
    seen: dict[tuple[str | None, ...], int] = {}
    for page in pages:
        for result in page.results:
            first = seen.setdefault(tuple(map(result.get, grouped)), page.number)
            if first != page.number:
                raise SpecmeterError(
                    f"Pages {first} and {page.number} report the same usage. Remove one."
                )


def _chunks(pages: list[_Page], header: list[str]) -> Iterator[pl.DataFrame]:
    rows = [[result.get(name) for name in header] for page in pages for result in page.results]
    yield frame(rows, len(header), 1)
