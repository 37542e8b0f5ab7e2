"""Rankings of the tools in `work.query("tools", ...)`, and the calls of one."""

import dataclasses

from specmeter.warehouse import reports
from specmeter.warehouse.reports import Filters
from specmeter.warehouse.views.spend import equals

_LABEL = "concat_ws('/', mcp_server, tool)"
_CONVERSATION = "coalesce(conversation_id, trace_id)"


def carrying_costs(tools: str, most: int = 7) -> str:
    """SQL for the `most` dearest tools to carry, and the rest as "other"."""
    return f"""
        select
            if(place > {most}, 'other', {_LABEL}) as name,
            sum(carried_usd) as carried_usd,
            place > {most} as is_folded,
            any_value(mcp_server) filter (where place <= {most}) as mcp_server,
            any_value(tool) filter (where place <= {most}) as tool
        from (
            select *, row_number() over (order by carried_usd desc, mcp_server, tool) as place
            from ({tools})
            where carried_usd > 0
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


def largest_results(filters: Filters, server: str | None, tool: str | None, most: int) -> str:
    """SQL for a tool's calls. They have the models and teams of their conversation."""
    own = [pair for pair in filters.patterns if pair[0] in ("spec", "agent")]
    where = reports.where(dataclasses.replace(filters, patterns=own), "started_at")
    if rest := [pair for pair in filters.patterns if pair not in own]:
        calls = f"select {_CONVERSATION} from calls where {reports.where(Filters(patterns=rest))}"
        where += f" and {_CONVERSATION} in ({calls})"
    return f"""
        select started_at, spec_id, agent, result_tokens, duration_ms, error_type,
            {_CONVERSATION} as conversation_id
        from tool_calls
        where {where} and {equals("mcp_server", server)} and {equals("tool", tool)}
        order by result_tokens desc nulls last, started_at desc
        limit {most:d}
    """
