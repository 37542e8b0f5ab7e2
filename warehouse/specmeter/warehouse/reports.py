"""Usage grouped and filtered as a user asks. The terminal and the dashboard share it."""

import datetime as dt
import zoneinfo
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from specmeter.warehouse.dimensions import COLUMNS, PERIODS
from specmeter.warehouse.engine import like, literal, model
from specmeter.warehouse.errors import SpecmeterError
from specmeter.warehouse.rows import usd

# Counting the public view would open every file of records.
SET_ASIDE = "select count(problem) from stored_labels()"
_DAYS_BACK = {"today": 0, "yesterday": 1}


@dataclass(frozen=True)
class Filters:
    """Both days are included, and are days in `zone`. Patterns take `*` and ignore case."""

    since: dt.date | None = None
    until: dt.date | None = None
    zone: str = "UTC"
    # Pairs of a dimension and a pattern. A row must match some pattern of each dimension.
    patterns: Sequence[tuple[str, str]] = ()

    @property
    def narrows(self) -> bool:
        return bool(self.since or self.until or self.patterns)


def time_zone(name: str) -> zoneinfo.ZoneInfo:
    try:
        return zoneinfo.ZoneInfo(name)
    except (zoneinfo.ZoneInfoNotFoundError, ValueError, OSError) as error:
        raise SpecmeterError(f"Unknown time zone {name!r}; use a name like Asia/Tokyo.") from error


def utc(moment: dt.datetime, zone: str) -> dt.datetime:
    """`moment` as the warehouse keeps times. Without an offset of its own it is in `zone`."""
    aware = moment if moment.tzinfo else moment.replace(tzinfo=time_zone(zone))
    return aware.astimezone(dt.UTC).replace(tzinfo=None)


def day(text: str, zone: str) -> dt.date:
    """The day that a user's word or date stands for in `zone`."""
    if (back := _DAYS_BACK.get(text.lower())) is not None:
        return dt.datetime.now(time_zone(zone)).date() - dt.timedelta(back)
    try:
        given = dt.datetime.strptime(text, "%Y-%m-%d").date()  # noqa: DTZ007 (only the day)
    except ValueError as error:
        raise SpecmeterError(
            f"{text!r} is not a day like 2026-12-01, today or yesterday."
        ) from error
    # People write 9999-12-31 for "no end", which has no next day and no time in most zones.
    return min(max(given, dt.date(1970, 1, 1)), dt.date(9000, 1, 1))


def local_time(zone: str) -> str:
    """SQL for `quarter_hour` on the clocks of `zone`."""
    if time_zone(zone).key == "UTC":
        return "quarter_hour"
    return f"timezone({literal(zone)}, timezone('UTC', quarter_hour))"


def usage(by: Sequence[str], filters: Filters, most: int | None = None) -> str:
    """SQL for the measures of each group: in time order by period, else the dearest first.

    With `most`, it gives that many of the dearest groups, whatever their period.
    """
    keys = [_key(dimension, filters.zone) for dimension in by]
    periods = [dimension for dimension in by if dimension in PERIODS]
    others = [COLUMNS[dimension] for dimension in by if dimension not in PERIODS]
    dearest = ["sum(cost_usd) desc nulls last", "sum(list_usd) desc nulls last"]
    order = [*dearest, *periods, *others] if most else [*periods, *dearest, *others]
    source = f"({model('queries/conversation_usage')})" if "conversation" in by else "usage_detail"
    return "\n".join(
        [
            "select",
            *(f"{key}," for key in keys),
            model("public/measures"),
            f"from {source}\nwhere {where(filters)}",
            f"group by all\nhaving count(*) > 0\norder by {', '.join(order)}",
            *([f"limit {most:d}"] if most else []),
        ]
    )


def gaps(filters: Filters) -> str:
    """SQL for one row: what stands beside a total because it is unknown or uncertain."""
    return f"""
        select
            sum(cost_usd) filter (where spec_id is null) as unattributed_usd,
            sum(cost_usd) filter (where is_remainder) as remainder_usd,
            sum(list_usd) filter (where billing_mode = 'plan') as plan_list_usd,
            list(distinct coalesce(model, '(no model)') order by coalesce(model, '(no model)'))
                filter (where cost_basis = 'unpriced' and calls_without_usage < greatest(calls, 1))
                as unpriced_models,
            {model("public/measures")}
        from usage_detail
        where {where(filters)}
    """


def caveats(gap: dict[str, Any]) -> list[str]:
    """The row of `gaps` in words: a sentence for each thing that there is to say."""
    said = []
    if tokens := gap["unpriced_tokens"]:
        models = gap["unpriced_models"] or []
        more = f" and {len(models) - 5} more" if len(models) > 5 else ""
        said.append(
            f"Not in the total: {tokens:,} unpriced tokens ({', '.join(models[:5])}{more})."
        )
    if calls := gap["calls_without_usage"]:
        said.append(f"Not in the total: calls that reported no usage ({calls:,}).")
    amounts = {
        "plan_list_usd": "Not in the total: {} at list price, used under flat plans.",
        "unattributed_usd": "{} has no SPEC.",
        "assumed_usd": "{} rests on an assumption, such as the lifetime of cache writes.",
        "remainder_usd": "{} is known only from totals, not call by call.",
    }
    return said + [text.format(f"${usd(gap[name])}") for name, text in amounts.items() if gap[name]]


def _key(dimension: str, zone: str) -> str:
    if dimension not in PERIODS:
        return COLUMNS[dimension]
    return f"{PERIODS[dimension].format(local_time(zone))} as {dimension}"


def where(filters: Filters, time_column: str = "quarter_hour") -> str:
    """The filters as a condition on a relation with spec_id, agent, model and team."""
    time_zone(filters.zone)
    if filters.since and filters.until and filters.since > filters.until:
        raise SpecmeterError(f"The first day, {filters.since}, is after the last, {filters.until}.")
    conditions = []
    if filters.since:
        start = utc(dt.datetime.combine(filters.since, dt.time.min), filters.zone)
        conditions.append(f"{time_column} >= {literal(start)}")
    if filters.until:
        end = utc(dt.datetime.combine(filters.until, dt.time.max), filters.zone)
        conditions.append(f"{time_column} <= {literal(end)}")
    for dimension in dict(filters.patterns):
        matches = (
            f"lower({COLUMNS[dimension]}) like lower({literal(like(pattern))}) escape '!'"
            for named, pattern in filters.patterns
            if named == dimension
        )
        conditions.append(f"({' or '.join(matches)})")
    return " and ".join(conditions) or "true"
