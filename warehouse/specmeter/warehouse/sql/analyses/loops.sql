-- One row a stretch of a thread that went round in circles, went on too long,
-- or stood still.
with

repeated as (
    select
        thread,
        signature,
        min(place) as first_place
    from timeline
    where signature is not null
    group by thread, signature
    having count(*) > 1
),

numbered as (
    select
        timeline.*,
        coalesce(place > repeated.first_place, false) as is_repeat,
        count(*) filter (where is_turn) over (partition by thread order by place) as turn
    from timeline
    left join repeated using (thread, signature)
    where thread in (
        select thread from thread_totals where calls > 100 or failures >= 5
        union all
        select thread from repeated
    )
),

-- A turn and the tools that it asked for. A turn that asked for none answered
-- a person, which ends a stretch.
turns as (
    select
        thread,
        turn,
        min(started_at) as started_at,
        max(call_id) filter (where is_turn) as call_id,
        max(conversation_id) as conversation_id,
        max(spec_id) as spec_id,
        max(agent) as agent,
        max(tool) as tool,
        sum(cost_usd) filter (where is_turn) as cost_usd,
        sum(plan_usd) filter (where is_turn) as plan_usd,
        bool_and(is_repeat) filter (where call_id is null) as is_repeat,
        -- A fruitless turn counts towards the cap as well.
        unnest(if(
            bool_and(is_repeat or has_failed) filter (where call_id is null), [true, false], [false]
        )) as is_fruitless
    from numbered
    where turn > 0
    group by thread, turn
    having count(has_failed) > 0
),

stretches as (
    select
        *,
        turn - row_number() over (partition by thread, is_fruitless order by turn) as stretch
    from turns
),

circles as (
    select
        thread,
        case
            when not is_fruitless then 'iteration_cap'
            when count(*) filter (where is_repeat) * 2 > count(*) then 'repeated_tool_calls'
            else 'no_progress'
        end as cause,
        min(started_at) as started_at,
        max(started_at) as ended_at,
        max(conversation_id) as conversation_id,
        arg_max(spec_id, turn) as spec_id,
        max(agent) as agent,
        if(is_fruitless, arg_max(tool, turn), null) as subject,
        count(*) as turns,
        sum(cost_usd) as cost_usd,
        sum(plan_usd) as plan_list_usd,
        -- Three tries are fair.
        if(is_fruitless, list_sum(list(cost_usd order by turn)[4:]), null) as wasted_usd,
        if(is_fruitless, list_sum(list(plan_usd order by turn)[4:]), null) as plan_wasted_usd,
        list(call_id order by turn)[if(is_fruitless, 4, 101):] as call_ids
    from stretches
    group by thread, is_fruitless, stretch
    having count(*) >= if(is_fruitless, 5, 101)
),

slow as (
    select
        conversation,
        thread,
        'stall' as cause,
        started_at,
        started_at + to_milliseconds(duration_ms) as ended_at,
        conversation_id,
        spec_id,
        agent,
        coalesce(tool, model) as subject,
        if(call_id is null, [], [call_id]) as call_ids
    from timeline
    where
        duration_ms > 600000
        -- These wait for a person or for another agent.
        and not regexp_matches(coalesce(tool, ''), '(?i)^(ask|wait|exitplan|task)|agent|user|human')
),

stalls as (
    select slow.* exclude (conversation)
    from slow
    anti join (from timeline where conversation in (select conversation from slow)) as other
        on slow.conversation = other.conversation
        and other.started_at > slow.started_at + interval 1 minute
        and other.started_at < slow.ended_at - interval 1 second
)

select
    thread_totals.seq,
    found.* exclude (thread),
    thread_totals.model,
    thread_totals.team
from thread_totals
inner join (from circles union all by name from stalls) as found using (thread)
