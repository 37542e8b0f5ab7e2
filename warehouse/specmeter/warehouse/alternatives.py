"""What the same tokens would have cost in batches, on another model or under another routing."""

from collections.abc import Callable, Mapping
from typing import Any

import pyarrow as pa

from specmeter.instrumentation.routing import Routing
from specmeter.warehouse import reader, reports
from specmeter.warehouse.engine import model, over
from specmeter.warehouse.errors import SpecmeterError
from specmeter.warehouse.home import Home
from specmeter.warehouse.prices.repricing import reprice
from specmeter.warehouse.reports import Filters
from specmeter.warehouse.rows import Rows

_CHOICES = pa.schema(
    {
        **dict.fromkeys(("agent", "sent_model", "new_model", "new_tier"), pa.string()),
        "is_side_call": pa.bool_(),
    }
)

Choice = Callable[[Mapping[str, Any]], str | None]


def batch(home: Home, filters: Filters) -> Rows:
    """Every call sent through its provider's batch API, where it has one."""
    return _compare(home, filters, lambda _: None, tier="batch")


def other_model(home: Home, filters: Filters, name: str) -> Rows:
    """Every call sent to the model `name`."""
    rows = _compare(home, filters, lambda _: name)
    if rows.rows and all(row["new_cost_usd"] is None for row in rows.records()):
        raise SpecmeterError(
            f"These calls have no price on {name!r}. See `specmeter prices`, "
            f"or add a [[price]] rule to {home.settings}."
        )
    return rows


def routed(home: Home, filters: Filters, routing: Routing) -> Rows:
    """Each agent's calls, but for side calls, sent to its model in `routing`."""

    def choose(kind: Mapping[str, Any]) -> str | None:
        return None if kind["is_side_call"] else routing.resolve(kind["agent"] or "").model_id

    return _compare(home, filters, choose)


def without_workers(home: Home, filters: Filters, leader: str | None = None) -> Rows:
    """GLM's calls sent to `leader`, by default the Claude model that cost the most.

    The saving is negative, and is what the workers really saved.
    """
    dearest = f"""
        select model from usage_detail
        where {reports.where(filters)} and model ilike '%claude%'
        group by model order by sum(list_usd) desc nulls last, model limit 1
    """
    leader = leader or next((name for (name,) in reader.query(home, dearest).rows), None)
    if not leader:
        raise SpecmeterError("None of these calls went to Claude, so name the leader's model.")
    return _compare(
        home, filters, lambda kind: leader if "glm" in kind["sent_model"].lower() else None
    )


def _compare(home: Home, filters: Filters, choose: Choice, tier: str | None = None) -> Rows:
    """A row for each agent and model, the largest saving first, and last a row of totals."""
    calls = f"""(
        from (select *, nullif(sent_model, '') as model from stored_calls())
        where {reports.where(filters, "started_at")}
    )"""
    with reader.connect(home) as snapshot:
        snapshot.execute(
            f"create temp table alike as {over(model('queries/alike_calls'), chosen=calls)}"
        )
        kinds = reader.fetch(snapshot, "select distinct agent, sent_model, is_side_call from alike")
        choices = [kind | {"new_model": choose(kind), "new_tier": tier} for kind in kinds.records()]
        snapshot.register("choices", pa.Table.from_pylist(choices, _CHOICES))
        reprice(snapshot, home, model("queries/moved_calls"))
        return reader.fetch(snapshot, model("queries/alternatives"))
