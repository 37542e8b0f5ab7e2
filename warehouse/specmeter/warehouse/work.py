"""Tools, overhead and the other layers of an agent system, filtered as a user asks.

The terminal and the dashboard share these. `subjects/3-work.toml` explains their columns.
"""

import dataclasses
from typing import NamedTuple

from specmeter.warehouse import reports
from specmeter.warehouse.engine import model, over
from specmeter.warehouse.reports import Filters


class Section(NamedTuple):
    title: str
    # The public relation that the filters narrow, and a SELECT over it.
    source: str
    select: str


_TIMES = {
    "tool_usage": "quarter_hour",
    "usage_detail": "quarter_hour",
    "evaluated_cases": "evaluated_at",
    "guardrail_decisions": "decided_at",
}
# These have no model or team. They take those of their conversation's calls.
_BY_CONVERSATION = ("loaded_servers", "mcp_requests", "guardrail_decisions", "unapproved_calls")

_DEAREST_TOOLS = "order by carried_usd desc, plan_carried_usd desc, calls desc, mcp_server, tool"
_BY_SERVER = over(
    model("public/tool_overhead"),
    tool_usage="(select * replace (null as tool) from tool_usage where mcp_server is not null)",
)
_ATTEMPTS = """
    count(*) as requests,
    count(error_type) / count(*) as error_ratio,
    quantile_disc(duration_ms, 0.5) as median_ms,
    quantile_disc(duration_ms, 0.95) as p95_ms,
    sum(cost_usd) as cost_usd,
    cast(avg(cost_usd) as decimal(18, 6)) as cost_per_call_usd,
    count(*) filter (where cost_usd is null and error_type is null) as unpriced_calls
"""

SECTIONS = {
    "tools": Section(
        "Tools", "tool_usage", f"from ({model('public/tool_overhead')}) {_DEAREST_TOOLS}"
    ),
    "servers": Section(
        "MCP servers", "tool_usage", f"select * exclude (tool) from ({_BY_SERVER}) {_DEAREST_TOOLS}"
    ),
    "savings": Section(
        "Kept out of the context by the MCP middleware and the diet",
        "tool_usage",
        """select spec_id, cast(sum(calls) as bigint) as calls,
            cast(sum(saved_tokens) as bigint) as saved_tokens, sum(saved_usd) as saved_usd,
            sum(plan_saved_usd) as plan_saved_usd
        from tool_usage where saved_tokens is not null
        group by spec_id order by saved_tokens desc, spec_id""",
    ),
    "prompts": Section(
        "Tool definitions and instructions",
        "calls",
        f"from ({model('public/prompt_overhead')}) order by input_tokens desc, agent",
    ),
    "loaded": Section(
        "Loaded MCP servers",
        "loaded_servers",
        """select mcp_server, count(*) as conversations,
            count(*) filter (where calls = 0) as idle_conversations,
            cast(sum(calls) as bigint) as calls,
            cast(sum(definition_tokens) as bigint) as definition_tokens,
            sum(definition_usd) as definition_usd, sum(plan_definition_usd) as plan_definition_usd
        from loaded_servers
        group by mcp_server order by definition_usd desc, plan_definition_usd desc, mcp_server""",
    ),
    "mcp": Section(
        "MCP requests",
        "mcp_requests",
        """select mcp_server, mcp_protocol_version, mcp_method, count(*) as requests,
            count(error_type) / count(*) as error_ratio,
            count(*) filter (where error_type = '-32022') as version_errors,
            nullif(count(distinct tools_sorted_hash), 0) as tool_lists,
            nullif(count(distinct tools_hash), 0) - tool_lists as reorderings
        from mcp_requests group by all order by all""",
    ),
    "providers": Section(
        "Providers",
        "attempts",
        f"""select provider, model, {_ATTEMPTS} from attempts
        group by provider, model order by cost_usd desc nulls last, provider, model""",
    ),
    "delegation": Section(
        "Delegation",
        "delegations",
        """select agent, count(*) as conversations, cast(sum(subagents) as bigint) as subagents,
            max(fan_out) as fan_out,
            round(sum(run_tokens) / nullif(sum(lead_tokens), 0), 2) as token_multiplier,
            cast(sum(lead_wait_ms) as bigint) as lead_wait_ms,
            sum(lead_usd) as lead_usd, sum(run_usd) as run_usd,
            sum(plan_lead_usd) as plan_lead_usd, sum(plan_run_usd) as plan_run_usd
        from delegations group by agent order by run_usd desc, plan_run_usd desc, agent""",
    ),
    "loops": Section(
        "Loops and stalls",
        "loops",
        """select started_at, spec_id, agent, cause, subject, turns, cost_usd, wasted_usd,
            plan_list_usd, plan_wasted_usd, call_ids[1] as call_id
        from loops order by wasted_usd desc, plan_wasted_usd desc, started_at, cause, call_id""",
    ),
    "evaluations": Section(
        "Evaluations",
        "evaluated_cases",
        """select model, agent_version, count(*) as cases, countif(has_passed) as passed,
            passed / nullif(count(has_passed), 0) as pass_ratio, sum(cost_usd) as cost_usd,
            cast(sum(cost_usd) / nullif(count(cost_usd) filter (where has_passed), 0)
                as decimal(18, 6)) as cost_per_pass_usd
        from evaluated_cases group by model, agent_version
        order by cost_per_pass_usd nulls last, model, agent_version""",
    ),
    "guardrails": Section(
        "Guardrails",
        "guardrail_decisions",
        """select gate, owasp_class, count(*) as decisions,
            count(*) filter (where decision = 'block') as blocked,
            blocked / decisions as block_ratio
        from guardrail_decisions group by gate, owasp_class order by all""",
    ),
    "unapproved": Section(
        "Destructive calls with no approval on record",
        "unapproved_calls",
        """select started_at, spec_id, agent, tool, hazard, conversation_id
        from unapproved_calls order by started_at desc, tool_use_id""",
    ),
    "rollouts": Section(
        "Agent versions",
        "attempts",
        f"""select agent, agent_version, min(started_at) as first_at, {_ATTEMPTS}
        from attempts where agent_version is not null
        group by agent, agent_version order by agent, first_at, agent_version""",
    ),
    "spikes": Section("Spikes", "usage_detail", model("public/spikes")),
}


def query(name: str, filters: Filters) -> str:
    """SQL for the rows of one of `SECTIONS`."""
    _, source, select = SECTIONS[name]
    if name == "spikes":
        # The baseline lies before the days asked for.
        days = reports.where(dataclasses.replace(filters, patterns=(), zone="UTC"), "day")
        select = f"from ({select}) where {days} order by day desc, spec_id, agent"
        filters = Filters(patterns=filters.patterns)
    if not filters.narrows:
        return select
    return over(select, **{source: _narrowed(source, filters)})


def findings(filters: Filters) -> str:
    """SQL for `work_findings`, drawn only from what passes the filters."""
    if not filters.narrows:
        return "from work_findings"
    sources = (
        "tool_usage",
        "loaded_servers",
        "loops",
        "mcp_requests",
        "unapproved_calls",
        "attempts",
    )
    inputs = {source: _narrowed(source, filters) for source in sources}
    return over(model("public/work_findings"), spikes=f"({query('spikes', filters)})", **inputs)


def _narrowed(source: str, filters: Filters) -> str:
    return f"(from {source} where {_condition(source, filters)})"


def _condition(source: str, filters: Filters) -> str:
    time = _TIMES.get(source, "started_at")
    of_calls = [pair for pair in filters.patterns if pair[0] not in ("spec", "agent")]
    if source not in _BY_CONVERSATION or not of_calls:
        return reports.where(filters, time)
    own = dataclasses.replace(filters, patterns=[p for p in filters.patterns if p not in of_calls])
    calls = f"select conversation_id from calls where {reports.where(Filters(patterns=of_calls))}"
    return f"{reports.where(own, time)} and conversation_id in ({calls})"
