"""SQL for the prompt cache's figures under a user's filters. Terminal and dashboard share it."""

from collections.abc import Sequence

from specmeter.warehouse import reports
from specmeter.warehouse.dimensions import COLUMNS
from specmeter.warehouse.engine import model, over
from specmeter.warehouse.reports import Filters

DIMENSIONS = ("spec", "agent", "model", "team")


def narrowed(relation: str, filters: Filters) -> str:
    """The rows that pass, of a relation with one row a call."""
    return f"(from {relation} where {reports.where(filters, 'started_at')})"


def economics(by: Sequence[str], filters: Filters) -> str:
    """Hit ratio, reuse and savings of each group, the largest input first."""
    keys = [COLUMNS[dimension] for dimension in by]
    return f"""
        select {"".join(f"{key}, " for key in keys)}{model("queries/cache_measures")}
        from {_economics(filters, by)}
        group by all
        having count(*) > 0
        order by {", ".join(["input_tokens desc", *keys])}
    """


def causes(filters: Filters, by: Sequence[str] = ()) -> str:
    """Misses by cause within each group, the dearest first."""
    keys = ", ".join([*(COLUMNS[dimension] for dimension in by), "cause"])
    return f"""
        select
            {keys},
            count(*) as misses,
            cast(sum(lost_tokens) as bigint) as lost_tokens,
            sum(excess_cost_usd) as excess_cost_usd,
            coalesce(sum(excess_cost_usd) filter (where is_avoidable), 0) as avoidable_usd,
            sum(plan_list_usd) as plan_list_usd,
            count(*) - count(excess_cost_usd) as unpriced_misses
        from {narrowed("cache_misses", filters)}
        group by all
        order by excess_cost_usd desc nulls last, plan_list_usd desc, {keys}
    """


def misses(filters: Filters, most: int) -> str:
    """The dearest misses that lost any tokens."""
    return f"""
        from {narrowed("cache_misses", filters)}
        where lost_tokens > 0
        order by excess_cost_usd desc nulls last, plan_list_usd desc, call_id
        limit {most:d}
    """


def what_ifs(by: Sequence[str], filters: Filters) -> str:
    """What each habit would have saved, by `spec`, `agent`, both or neither."""
    keys = ", ".join(["scenario", *(COLUMNS[dimension] for dimension in by)])
    replayed = over(
        model("public/what_ifs"),
        cache_economics=_economics(filters, by),
        cache_replays=narrowed("cache_replays", filters),
    )
    return f"""
        select
            {keys},
            cast(sum(occurrences) as bigint) as occurrences,
            sum(saving_usd) as saving_usd,
            sum(plan_list_usd) as plan_list_usd
        from ({replayed})
        group by all
        order by saving_usd desc nulls last, plan_list_usd desc, {keys}
    """


def _economics(filters: Filters, by: Sequence[str]) -> str:
    """`cache_economics`, which is much quicker when it need not tell every SPEC apart."""
    blanks = ", ".join(f"null as {COLUMNS[name]}" for name in DIMENSIONS if name not in by)
    usage = narrowed("cache_usage", filters)
    if blanks:
        usage = f"(select * replace ({blanks}) from {usage})"
    return f"({over(model('public/cache_economics'), cache_usage=usage)})"
