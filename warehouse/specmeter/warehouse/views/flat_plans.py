"""Usage that flat plans cover costs nothing, so the pages show its value at list price."""

from collections.abc import Mapping
from typing import Any

from specmeter.warehouse.engine import model, over

_LISTED = "(select * replace (list_usd as cost_usd) from {})"
_LOOPS = """(
    select loops.* replace (wasted.list_usd as wasted_usd)
    from loops
    left join (
        select call_ids, sum(list_usd) as list_usd
        from (select call_ids, unnest(call_ids) as call_id from loops where wasted_usd is not null)
        inner join stored_calls() using (call_id)
        group by call_ids
    ) as wasted using (call_ids)
)"""


def measure(total: Mapping[str, Any]) -> str:
    """What to draw for a row of `reports.gaps`: the list value, if flat plans cover it all."""
    return "list_usd" if total["plan_list_usd"] and not total["cost_usd"] else "cost_usd"


def valued(select: str, measure: str, relation: str = "usage_detail") -> str:
    """`select`, taking `measure` for the cost in `relation`, as far as that can be derived."""
    if measure == "cost_usd":
        return select
    match relation:
        case "usage_detail":
            source = _LISTED.format(relation)
        case "attempts" | "evaluated_cases":
            calls = "stored_calls()"
            source = f"({model(f'public/{relation}').replace(calls, _LISTED.format(calls))})"
        case "loops":
            source = _LOOPS
        case _:
            return select
    return over(select, **{relation: source})
