"""SQL for `findings` under a user's filters. The terminal and the dashboard share it."""

from specmeter.warehouse import cache, work
from specmeter.warehouse.engine import model, over
from specmeter.warehouse.reports import Filters


def ranked(filters: Filters, most: int | None = None, *, totals: bool = False) -> str:
    """The findings that pass, the largest first. `totals` adds the count and sums of them all."""
    misses = cache.narrowed("cache_misses", filters)
    of_cache = over(model("public/cache_findings"), cache_misses=misses)
    sums = """, count(*) over () as findings, sum(saving_usd) over () as total_usd,
        sum(plan_list_usd) over () as total_list_usd"""
    inputs = {"cache_findings": f"({of_cache})", "work_findings": f"({work.findings(filters)})"}
    return f"""
        select *{sums if totals else ""}
        from ({over(model("public/findings"), **inputs)})
        order by rank
        {f"limit {most:d}" if most else ""}
    """
