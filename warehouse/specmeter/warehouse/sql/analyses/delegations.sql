-- One row a conversation whose lead handed work to other agents.
with

members as (
    select
        *,
        first_value(thread) over lead_first as lead,
        -- An agent that starts after the first has ended is its successor.
        first_value(is_main) over lead_first
        or epoch_ms(started_at) <= first_value(last_ms) over lead_first as is_under_lead
    from thread_totals
    where
        calls > 0
        and conversation in (
            select conversation from thread_totals group by conversation having count(*) > 1
        )
    window lead_first as (partition by conversation order by is_main is not true, first_place)
    qualify is_under_lead
),

leads as (
    select timeline.*
    from timeline
    where call_id is not null and thread in (select lead from members)
),

changes as (
    select
        conversation,
        unnest([epoch_ms(started_at), last_ms]) as at_ms,
        unnest([1, -1]) as helpers,
        0 as own
    from members
    where thread <> lead
    union all
    select
        conversation,
        unnest([epoch_ms(started_at), epoch_ms(started_at) + greatest(duration_ms, 0)]) as at_ms,
        0 as helpers,
        unnest([1, -1]) as own
    from leads
),

moments as (
    select
        conversation,
        sum(helpers) over so_far as helpers,
        sum(own) over so_far as own,
        lead(at_ms) over so_far - at_ms as lasts_ms
    from changes
    window so_far as (partition by conversation order by at_ms)
),

waits as (
    select
        conversation,
        greatest(max(helpers), 1) as fan_out,
        coalesce(sum(lasts_ms) filter (where helpers > 0 and own = 0), 0) as lead_wait_ms
    from moments
    group by conversation
),

names as (
    select
        conversation,
        max(conversation_id) as conversation_id,
        arg_min(call_id, place) as call_id,
        arg_max(spec_id, place) as spec_id,
        max(agent) as agent
    from leads
    group by conversation
)

select
    max(seq) as seq,
    min(started_at) as started_at,
    conversation_id,
    call_id,
    spec_id,
    agent,
    max(model) filter (where thread = lead) as model,
    max(team) filter (where thread = lead) as team,
    count(*) - 1 as subagents,
    cast(fan_out as bigint) as fan_out,
    cast(lead_wait_ms as bigint) as lead_wait_ms,
    cast(sum(metered_tokens) filter (where thread = lead) as bigint) as lead_tokens,
    cast(sum(metered_tokens) as bigint) as run_tokens,
    sum(cost_usd) filter (where thread = lead) as lead_usd,
    sum(cost_usd) as run_usd,
    sum(plan_usd) filter (where thread = lead) as plan_lead_usd,
    sum(plan_usd) as plan_run_usd
from members
inner join waits using (conversation)
inner join names using (conversation)
group by conversation, conversation_id, call_id, spec_id, agent, fan_out, lead_wait_ms
having count(*) > 1
