"""Declared routing against the routing that was observed."""

import re
from collections.abc import Mapping
from decimal import Decimal
from typing import Any

import pyarrow as pa

from specmeter.instrumentation.routing import Route, Routing
from specmeter.instrumentation.routing.table import EFFORTS, PHASES, TIERS
from specmeter.warehouse import reader, reports
from specmeter.warehouse.engine import literal, model
from specmeter.warehouse.home import Home
from specmeter.warehouse.prices import lookup
from specmeter.warehouse.prices.repricing import reprice
from specmeter.warehouse.rows import Rows, usd

DRIFTING = ("model", "effort")

_KEY = ("agent", "spec_tier", "phase", "model", "effort")
_VERDICT = ("drift", "declared_model", "declared_effort", "new_model")
_TIERS = pa.schema(dict.fromkeys(("spec_id", "spec_tier"), pa.string()))
# Claude Code's words for a subagent whose name it withholds, and which may have a route.
_UNNAMED = ("custom", "subagent")


def check(
    home: Home,
    routing: Routing,
    filters: reports.Filters = reports.Filters(),  # noqa: B008 (immutable)
    tiers: Mapping[str, str | None] | None = None,
) -> Rows:
    """The rows of `route --check`, the dearest drift first.

    `drift` is model, effort, unknown, none or undeclared. With `tiers`, by SPEC id, an agent
    that has no route of its own is held to that of its SPEC's tier and phase.
    """
    known = [{"spec_id": key, "spec_tier": tier} for key, tier in (tiers or {}).items()]
    with reader.connect(home) as snapshot:
        snapshot.register("spec_tiers", pa.Table.from_pylist(known, _TIERS))
        snapshot.execute(f"create temp view observed as {_observed(routing, filters)}")
        kinds = reader.fetch(snapshot, f"select distinct {', '.join(_KEY)} from observed")
        verdicts = [kind | _verdict(routing, kind) for kind in kinds.records()]
        schema = pa.schema(dict.fromkeys((*_KEY, *_VERDICT), pa.string()))
        snapshot.register("verdicts", pa.Table.from_pylist(verdicts, schema))
        same = " and ".join(f"observed.{key} is not distinct from verdicts.{key}" for key in _KEY)
        snapshot.execute(f"""
            create temp view compared as
            select observed.*, {", ".join(_VERDICT)}, null as new_tier
            from observed inner join verdicts on {same}
        """)
        reprice(snapshot, home, "select * from compared where new_model is not null")
        return reader.fetch(snapshot, model("queries/drift"))


def summary(rows: Rows) -> list[str]:
    """The rows of `check` in words: a sentence for each thing that there is to say."""
    found = rows.records()

    def total(column: str, *kinds: str) -> Any:
        return sum(row[column] or 0 for row in found if row["drift"] in kinds)

    kinds = {row["drift"] for row in found}
    said = []
    if priced_as := sorted({row["priced_as"] for row in found if row["drift_usd"] is not None}):
        amounts = {
            "": total("drift_usd", "model"),
            " at list price": total("drift_list_usd", "model"),
        }
        if len(set(amounts.values())) == 1:
            del amounts[" at list price"]
        parts = [
            f"${usd(abs(Decimal(amount)))} {'less' if amount < 0 else 'more'}{terms}"
            for terms, amount in amounts.items()
        ]
        said.append(
            f"Calls on another model than declared cost {', or '.join(parts)}, compared with the "
            f"same tokens on {', '.join(priced_as)}."
        )
    if calls := total("unpriced_calls", "model"):
        said.append(f"Not in the drift: calls whose cost on either model is unknown ({calls:,}).")
    if "effort" in kinds:
        calls = total("calls", "effort")
        said.append(
            f"Not priced, as their tokens would differ: calls at another effort ({calls:,})."
        )
    if "unknown" in kinds:
        said.append("Not compared: calls that name no model, and subagents that have no name.")
    if not kinds.intersection(DRIFTING):
        said.append("No drift." if "none" in kinds else "No call has a declared route.")
    return said


def _observed(routing: Routing, filters: reports.Filters) -> str:
    """The calls that routing decides, which titles, compaction and embeddings are not.

    The main thread's totals hold such calls too, and nothing tells them apart.
    """
    own = routing.repository
    return f"""
        select * from (
            select *, started_at as quarter_hour, nullif(sent_model, '') as model
            from stored_calls() left join spec_tiers using (spec_id)
        )
        where {reports.where(filters)}
            and {f"coalesce(repository = {literal(own)}, true)" if own else "true"}
            and (
                (row_type = 'call' and purpose in ('chat', 'agent_total'))
                or (row_type = 'remainder' and agent <> 'main')
            )
    """


def _verdict(routing: Routing, kind: Mapping[str, Any]) -> dict[str, str | None]:
    agent, phase = kind["agent"] or "", (kind["phase"] or "").lower()
    if agent in _UNNAMED:
        return {"drift": "unknown"}
    if kind["spec_tier"] in TIERS and phase in PHASES:
        route = routing.resolve(agent, tier=kind["spec_tier"], phase=phase)
    else:
        route = routing.resolve(agent)
    if route.is_fallback:
        return {"drift": "undeclared"}

    declared = {"declared_model": route.model, "declared_effort": route.effort}
    if route.model_id and not kind["model"]:
        return declared | {"drift": "unknown"}
    if route.model_id and not _is_model(routing, route, kind["model"]):
        return declared | {"drift": "model", "new_model": route.model_id}
    effort = (kind["effort"] or "").lower()
    is_other = route.effort and effort in (*EFFORTS, "minimal", "none") and effort != route.effort
    return declared | {"drift": "effort" if is_other else "none"}


def _is_model(routing: Routing, route: Route, observed: str) -> bool:
    """`sonnet` is any Sonnet; a full name is that model, under any date or cloud prefix."""
    declared, name = lookup.clean(route.model), lookup.clean(observed)
    if declared in routing.aliases and declared in re.split(r"[^a-z]+", name):
        return True
    return lookup.core(name) == lookup.core(lookup.clean(route.model_id or ""))
