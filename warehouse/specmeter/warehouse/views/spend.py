"""Spend over time, ahead, and by token kind."""

import dataclasses
import datetime as dt

from specmeter.warehouse import reports
from specmeter.warehouse.budgets.accounts import RECENT
from specmeter.warehouse.dimensions import COLUMNS, PERIODS
from specmeter.warehouse.engine import literal, over
from specmeter.warehouse.reports import Filters

_DAY = dt.timedelta(days=1)
# The longest span, in days, that each period still draws as readable bars.
_PERIODS = {"hour": 2, "day": 120}


def names(dimension: str) -> str:
    """SQL for the values of a dimension, the dearest first."""
    column = COLUMNS[dimension]
    source = "spec_usage" if dimension in ("spec", "agent") else "usage_detail"
    return f"""
        select {column} from {source} where {column} is not null
        group by {column} order by sum(cost_usd) desc nulls last, {column}
    """


def extent(filters: Filters) -> str:
    """SQL for the first and last quarter of an hour with usage; NULL if there is none."""
    return f"""
        select min(quarter_hour) as first_at, max(quarter_hour) as last_at
        from usage_detail where {reports.where(filters)}
    """


def period(first_at: dt.datetime, last_at: dt.datetime) -> str:
    """The period in which to draw usage of this extent."""
    return next(
        (name for name, most in _PERIODS.items() if last_at - first_at < most * _DAY), "week"
    )


def only(select: str, relation: str, column: str, value: str | None) -> str:
    """`select`, seeing only the rows of `relation` with this very value."""
    return over(select, **{relation: f"(from {relation} where {equals(column, value)})"})


def equals(column: str, value: str | None) -> str:
    return f"{column} is null" if value is None else f"{column} = {literal(value)}"


def trend(filters: Filters, now: dt.datetime) -> str:
    """SQL for the cost of the chosen days, or of the last seven, and of the period before.

    A period that is still running is compared with the same part of the earlier one.
    """
    end = reports.utc(now, "UTC")
    start, length = end - RECENT, RECENT
    if filters.since and filters.until:
        start = _midnight(filters.since, filters.zone)
        length = filters.until - filters.since + _DAY
        end = min(end, _midnight(filters.until + _DAY, filters.zone))
    return f"""
        select
            {_cost(start, end)} as period_usd,
            {_cost(start - length, end - length)} as previous_usd,
            period_usd / nullif(previous_usd, 0) - 1 as change_ratio
        from usage_detail
        where {_undated(filters)} and quarter_hour >= {literal(start - length)}
    """


def forecast(filters: Filters, now: dt.datetime) -> str:
    """SQL for this month's cost so far, and at its end by the burn rate that budgets use."""
    first = now.astimezone(reports.time_zone(filters.zone)).date().replace(day=1)
    start = _midnight(first, filters.zone)
    end = _midnight((first + 31 * _DAY).replace(day=1), filters.zone)
    now = reports.utc(now, "UTC")
    began = f"min(quarter_hour) filter (where quarter_hour >= {literal(now - RECENT)})"
    seconds = f"greatest(epoch(timestamp {literal(now)} - {began}), {_DAY.total_seconds()})"
    return f"""
        select
            {_cost(start, now)} as month_usd,
            month_usd + cast(
                {_cost(now - RECENT, now)} * {(end - now).total_seconds()} / {seconds}
                as decimal(18, 6)
            ) as forecast_usd
        from usage_detail
        where {_undated(filters)} and quarter_hour >= {literal(min(start, now - RECENT))}
    """


def over_time(
    filters: Filters, period: str, dimension: str, parts: int = 5, measure: str = "cost_usd"
) -> str:
    """SQL for each period's cost, split among the dearest `parts` of a dimension and "other"."""
    column = COLUMNS[dimension]
    local = f"timezone({literal(filters.zone)}, timezone('UTC', quarter_hour))"
    return f"""
        with costs as (
            select quarter_hour, {column}, sum({measure}) as {measure}
            from usage_detail
            where {reports.where(filters)} and {measure} > 0
            group by all
        ),
        places as (
            select {column} as name, row_number() over (order by sum({measure}) desc, name) as place
            from costs group by name
        )
        select
            {PERIODS[period].format(local)} as {period},
            if(place > {parts}, 'other', {column}) as {column},
            least(place, {parts + 1}) as place,
            sum({measure}) as {measure}
        from costs inner join places on {column} is not distinct from name
        group by all
        order by {period}, place
    """


def ranking(filters: Filters, dimension: str, most: int = 7, measure: str = "cost_usd") -> str:
    """SQL for the cost of the `most` dearest of a dimension, and of the rest as "other"."""
    column = COLUMNS[dimension]
    return f"""
        with costs as (
            select {column} as name, sum({measure}) as {measure},
                row_number() over (order by sum({measure}) desc nulls last, name) as place,
                place > {most} and count(*) over () > {most + 1} as is_folded
            from usage_detail
            where {reports.where(filters)}
            group by name
        )
        select if(is_folded, 'other', name) as {column}, sum({measure}) as {measure}, is_folded
        from costs
        group by all
        order by min(place)
    """


def by_token_kind(filters: Filters, spec_id: str | None, measure: str = "cost_usd") -> str:
    """SQL for one SPEC's cost by token kind. Output takes what the input leaves of the cost."""
    return f"""
        with priced as (
            select
                price_id,
                billing_mode,
                sum(uncached_input_tokens) as uncached,
                sum(cache_read_tokens) as reads,
                sum(cache_write_tokens) as writes,
                coalesce(sum(cache_write_long_tokens), 0) as long_writes,
                sum({measure}) as cost_usd
            from (select *, nullif(sent_model, '') as model from stored_calls())
            where {reports.where(filters, "started_at")} and {equals("spec_id", spec_id)}
                and row_type in ('call', 'remainder') and {measure} > 0
            group by all
        ),
        kinds as (
            select
                coalesce(sum(uncached * input_usd), 0) as input,
                coalesce(sum(reads * read_usd), 0) as read,
                coalesce(sum((writes - long_writes) * write_usd + long_writes * write_long_usd), 0)
                    as write,
                sum(cost_usd) - input - read - write as output
            from priced left join cache_rates using (price_id, billing_mode)
        )
        select
            unnest(['uncached_input', 'cache_read', 'cache_write', 'output']) as token_kind,
            unnest([input, read, write, output]) as {measure}
        from kinds
        where output is not null
    """


def _cost(start: dt.datetime, end: dt.datetime) -> str:
    """No usage costs 0, but usage that is all unpriced costs an unknown amount."""
    within = f"filter (where quarter_hour >= {literal(start)} and quarter_hour < {literal(end)})"
    return f"if(count(*) {within} = 0, 0, sum(cost_usd) {within})"


def _midnight(day: dt.date, zone: str) -> dt.datetime:
    return reports.utc(dt.datetime.combine(day, dt.time.min), zone)


def _undated(filters: Filters) -> str:
    return reports.where(dataclasses.replace(filters, since=None, until=None))
