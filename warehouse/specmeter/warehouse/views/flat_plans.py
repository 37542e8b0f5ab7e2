"""Usage that flat plans cover costs nothing, so the pages show its value at list price."""

from collections.abc import Mapping
from typing import Any

from specmeter.warehouse.engine import model, over

_LISTED = "(select * replace (list_usd as cost_usd) from {})"


def measure(total: Mapping[str, Any]) -> str:
    """What to draw for a row of `reports.gaps`: the list value, if flat plans cover it all."""
    return "list_usd" if total["plan_list_usd"] and not total["cost_usd"] else "cost_usd"


def valued(select: str, measure: str, relation: str = "usage_detail") -> str:
    """`select`, taking `measure` for the cost in a `relation` that has no `plan_` amounts."""
    if measure == "cost_usd":
        return select
    match relation:
        case "usage_detail":
            source = _LISTED.format(relation)
        case "attempts" | "evaluated_cases":
            calls = "stored_calls()"
            source = f"({model(f'public/{relation}').replace(calls, _LISTED.format(calls))})"
        case _:
            return select
    return over(select, **{relation: source})
