"""Rankings of the tools in `work.query("tools", ...)`, and the calls and decisions behind a row."""

import dataclasses
from collections.abc import Mapping

from specmeter.warehouse import reports
from specmeter.warehouse.reports import Filters
from specmeter.warehouse.views.spend import equals

_LABEL = "concat_ws('/', mcp_server, tool)"
_CONVERSATION = "coalesce(conversation_id, trace_id)"


def carrying_costs(tools: str, measure: str, most: int = 7) -> str:
    """SQL for the `most` dearest tools to carry, and the rest as "other"."""
    return f"""
        select
            if(place > {most}, 'other', {_LABEL}) as name,
            sum({measure}) as {measure},
            place > {most} as is_folded,
            any_value(mcp_server) filter (where place <= {most}) as mcp_server,
            any_value(tool) filter (where place <= {most}) as tool
        from (
            select *, row_number() over (order by {measure} desc, mcp_server, tool) as place
            from ({tools})
            where {measure} > 0
        )
        group by all
        order by min(place)
    """


def overhead_ratios(tools: str, most: int = 8) -> str:
    """SQL for the highest ratios that a bar can show, which an infinite one is not."""
    return f"""
        select {_LABEL} as name, overhead_ratio, mcp_server, tool
        from ({tools})
        where isfinite(overhead_ratio)
        order by overhead_ratio desc, name
        limit {most}
    """


def largest_results(filters: Filters, names: Mapping[str, str | None], most: int) -> str:
    """SQL for the calls of an `mcp_server`, or of one `tool`."""
    return f"""
        select started_at, spec_id, agent, tool, result_tokens, duration_ms, error_type,
            {_CONVERSATION} as conversation_id
        from tool_calls
        where {_where(filters, "started_at", names)}
        order by result_tokens desc nulls last, started_at desc
        limit {most:d}
    """


def decisions(filters: Filters, names: Mapping[str, str | None], most: int) -> str:
    """SQL for the decisions of a `gate` and `owasp_class`: the blocks, then the latest."""
    return f"""
        select decided_at, spec_id, agent, guardrail, decision, tool,
            {_CONVERSATION} as conversation_id
        from guardrail_decisions
        where {_where(filters, "decided_at", names)}
        order by decision = 'block' desc, decided_at desc
        limit {most:d}
    """


def _where(filters: Filters, time: str, names: Mapping[str, str | None]) -> str:
    """For rows that have the models and teams of their conversation."""
    own = [pair for pair in filters.patterns if pair[0] in ("spec", "agent")]
    where = [reports.where(dataclasses.replace(filters, patterns=own), time)]
    if rest := [pair for pair in filters.patterns if pair not in own]:
        calls = f"select {_CONVERSATION} from calls where {reports.where(Filters(patterns=rest))}"
        where.append(f"{_CONVERSATION} in ({calls})")
    return " and ".join([*where, *(equals(*pair) for pair in names.items())])
