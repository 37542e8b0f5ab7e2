"""Conversations, their agents and turns, and single calls.

A call that names no conversation belongs to its trace or, with no trace, stands alone.
"""

import datetime as dt
import re
from collections.abc import Iterable, Mapping
from typing import NamedTuple

from specmeter.warehouse import reports
from specmeter.warehouse.engine import literal
from specmeter.warehouse.reports import Filters

_ID = "coalesce(conversation_id, lower(hex(trace_id)), call_id)"
_CALLS = """(
    select *, nullif(sent_model, '') as model from stored_calls() where row_type = 'call'
)"""
_ON_PLAN = "if(billing_mode = 'plan', list_usd, 0)"
_INPUT = "uncached_input_tokens + cache_read_tokens + cache_write_tokens"


class Conversation(NamedTuple):
    """The row of `find`. The times let later queries skip most files."""

    id: str
    started_at: dt.datetime
    ended_at: dt.datetime


def latest_start(filters: Filters, calls: int) -> str:
    """SQL for the time since which there were about `calls` calls; NULL if there are fewer."""
    return f"""
        select max(quarter_hour) from (
            select quarter_hour, sum(sum(calls)) over (order by quarter_hour desc) as later
            from usage_detail where {reports.where(filters)} group by quarter_hour
        )
        where later > {calls:d}
    """


def dearest(filters: Filters, condition: str, since: dt.datetime | None, most: int) -> str:
    """SQL for the conversations that cost most in the calls that pass."""
    return f"""
        select
            {_ID} as conversation_id,
            min(started_at) as started_at,
            arg_max(spec_id, (coalesce(list_usd, 0), call_id)) as spec_id,
            arg_min(agent, (started_at, call_id)) as agent,
            count(*) as calls,
            sum(cache_read_tokens) / nullif(sum({_INPUT}), 0) as cache_hit_ratio,
            sum(cost_usd) as cost_usd,
            sum({_ON_PLAN}) as plan_list_usd
        from {_CALLS}
        where {reports.where(filters, "started_at")} and {condition}
            {f"and started_at >= {literal(since)}" if since else ""}
        group by {_ID}
        order by sum(cost_usd) desc nulls last, sum(list_usd) desc nulls last, {_ID}
        limit {most:d}
    """


def of_call(call_id: str) -> str:
    """SQL for the id of a call's conversation."""
    return f"select {_ID} from stored_calls() where call_id = {literal(call_id)} limit 1"


def find(conversation_id: str) -> str:
    """SQL for the `Conversation` of this id, if there is one."""
    return f"""
        select {literal(conversation_id)}, min(started_at), max(coalesce(ended_at, started_at))
        from {_CALLS}
        where {_is_in(conversation_id)}
        having count(*) > 0
    """


def totals(conversation: Conversation) -> str:
    return f"""
        select
            count(*) as calls,
            count(*) - count(cost_usd) as unpriced_calls,
            sum(cost_usd) as cost_usd,
            sum(list_usd) as list_usd,
            sum({_ON_PLAN}) as plan_list_usd,
            sum(cache_read_tokens) / nullif(sum({_INPUT}), 0) as cache_hit_ratio,
            coalesce(sum(excess_cost_usd), 0) as excess_cost_usd,
            coalesce(sum(plan_excess_usd), 0) as plan_excess_usd,
            date_diff('millisecond', min(started_at), max(coalesce(ended_at, started_at)))
                as duration_ms
        from {_calls(conversation)}
        left join (
            select call_id, excess_cost_usd, plan_list_usd as plan_excess_usd
            from {_misses(conversation)}
        ) using (call_id)
    """


def turns(conversation: Conversation) -> str:
    """SQL for each call in order, with its cache miss if it lost any tokens."""
    return f"""
        select
            row_number() over (order by started_at, call_id) as turn,
            started_at, spec_id, agent, model, purpose,
            uncached_input_tokens, cache_read_tokens, cache_write_tokens, output_tokens,
            {_INPUT} + coalesce(output_tokens, 0) as tokens,
            cost_usd, {_ON_PLAN} as plan_list_usd,
            cause, detail, lost_tokens, excess_cost_usd, plan_excess_usd, idle_seconds,
            lifetime_seconds, call_id
        from {_calls(conversation)}
        left join (
            select call_id, cause, detail, lost_tokens, excess_cost_usd, idle_seconds,
                lifetime_seconds, plan_list_usd as plan_excess_usd
            from {_misses(conversation)}
            where lost_tokens > 0
        ) using (call_id)
        order by turn
    """


def steps(
    conversation: Conversation, since: dt.datetime | None = None, until: dt.datetime | None = None
) -> str:
    """SQL for the model calls and tool calls, in order."""
    return f"""
        select agent, tool, model, started_at, coalesce(ended_at, started_at) as ended_at,
            date_diff('millisecond', started_at, ended_at) as duration_ms,
            case
                when error_type is not null then 'failed'
                when call_id is null then 'tool_call'
                else 'model_call'
            end as step,
            call_id
        from (
            select agent, model, started_at, ended_at, error_type, call_id
            from {_calls(conversation)}
            union all by name
            select agent, coalesce(tool, '(no name)') as tool, started_at,
                started_at + to_milliseconds(duration_ms) as ended_at, error_type
            from (select *, null as call_id from stored_tool_calls())
            where {_is_in(conversation.id)} and {_during(conversation, hours=1)}
        )
        where started_at between {literal(since or "-infinity")} and {literal(until or "infinity")}
        order by started_at, call_id, tool
    """


def delegators(conversation: Conversation) -> str:
    """SQL for each agent and the agent whose span first lies above one of its own."""
    return f"""
        with records as (
            select seq, trace_id, span_id, parent_span_id, started_at, agent
            from stored_records()
            where signal = 'span' and {_during(conversation, hours=1)}
                and trace_id in (select trace_id from {_calls(conversation)})
        ),
        traced as (
            select records.* replace (if(labels.seq is null, records.agent, labels.agent) as agent)
            from records
            left join (from stored_labels() semi join records using (seq)) as labels using (seq)
        )
        select child.agent, arg_min(parent.agent, child.started_at) as delegator
        from traced as child
        inner join traced as parent
            on child.trace_id = parent.trace_id and child.parent_span_id = parent.span_id
        where child.agent <> parent.agent
        group by child.agent
    """


def tree(
    agents: Iterable[str | None], delegator: Mapping[str | None, str | None]
) -> list[tuple[str | None, int]]:
    """Each agent and its depth, beneath the one that started it. Without spans, that is `main`."""
    known = list(dict.fromkeys([*agents, *delegator.values()]))
    above = {agent: "main" for agent in known if "main" in known} | dict(delegator)
    depths: dict[str | None, int] = {}

    def visit(agent: str | None, depth: int) -> None:
        if agent not in depths:
            depths[agent] = depth
            for other in known:
                if other in above and above[other] == agent:
                    visit(other, depth + 1)

    # Roots first; agents that call each other have none, and the earliest stands in.
    for agent in sorted(known, key=lambda agent: above.get(agent, agent) != agent):
        visit(agent, 0)
    return list(depths.items())


def call(conversation: Conversation, call_id: str) -> str:
    return f"from calls where call_id = {literal(call_id)} and {_during(conversation)}"


def _calls(conversation: Conversation) -> str:
    return f"(from {_CALLS} where {_is_in(conversation.id)} and {_during(conversation)})"


def _misses(conversation: Conversation) -> str:
    own = f"select call_id from {_calls(conversation)}"
    return f"(from cache_misses where {_during(conversation)} and call_id in ({own}))"


def _is_in(conversation_id: str) -> str:
    """`_ID` equals this one. Spelling out every trace id to compare it would be slow."""
    otherwise = f"trace_id is null and call_id = {literal(conversation_id)}"
    if re.fullmatch("[0-9a-f]{32}", conversation_id):
        otherwise = f"trace_id = unhex({literal(conversation_id)}) or ({otherwise})"
    named = f"conversation_id = {literal(conversation_id)}"
    return f"({named} or (conversation_id is null and ({otherwise})))"


def _during(conversation: Conversation, hours: int = 0) -> str:
    margin = dt.timedelta(hours=hours)
    first, last = conversation.started_at - margin, conversation.ended_at + margin
    return f"started_at between {literal(first)} and {literal(last)}"
