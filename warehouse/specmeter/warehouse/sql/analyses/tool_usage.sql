-- One row a thread, tool and quarter of an hour: the calls, and what it cost to
-- send their results again with each later turn. Money is in millionths.
with

-- Running totals of the turns that come later.
ahead as (
    select
        seq,
        thread,
        place,
        is_turn,
        -- A context that loses a fifth was compacted or cleared.
        input_tokens < 0.8 * lead(input_tokens ignore nulls) over later as is_restart,
        sum(cast(is_turn as integer)) over later as turns,
        sum(held_rate) over later as paid,
        sum(plan_held_rate) over later as plan_paid,
        -- A wasted turn is saved whole by ending its loop, and must not be saved twice.
        sum(if(is_wasted, 0, held_rate)) over later as avoidable,
        sum(if(is_wasted, 0, plan_held_rate)) over later as plan_avoidable,
        last_value(if(is_turn, fresh_rate - held_rate, null) ignore nulls) over later as entry,
        last_value(if(is_turn, plan_fresh_rate - plan_held_rate, null) ignore nulls) over later
            as plan_entry,
        last_value(if(is_turn, is_wasted, null) ignore nulls) over later as is_entry_wasted,
        last_value(if(is_turn, call_id, null) ignore nulls) over later as reader_id
    from (
        select
            *,
            coalesce(
                call_id in (select unnest(call_ids) from loops where wasted_usd is not null), false
            ) as is_wasted
        from timeline
        where
            (is_turn or result_tokens is not null)
            and thread in (select thread from timeline where result_tokens is not null)
    )
    window later as (partition by thread order by place desc rows unbounded preceding)
),

-- Less those from the next restart on.
carried as (
    select
        seq,
        reader_id,
        turns - coalesce(beyond.turns, 0) as sends,
        if(sends = 0, 0, paid - coalesce(beyond.paid, 0) + entry) as rate,
        if(sends = 0, 0, plan_paid - coalesce(beyond.plan_paid, 0) + plan_entry) as plan_rate,
        if(sends = 0, 0, avoidable - coalesce(beyond.avoidable, 0) + if(is_entry_wasted, 0, entry))
            as avoidable_rate,
        if(
            sends = 0,
            0,
            plan_avoidable - coalesce(beyond.plan_avoidable, 0) + if(is_entry_wasted, 0, plan_entry)
        ) as plan_avoidable_rate
    from (
        select
            *,
            last_value(if(
                is_restart, struct_pack(turns, paid, plan_paid, avoidable, plan_avoidable), null
            ) ignore nulls) over later as beyond
        from ahead
        where is_restart or not is_turn
        window later as (partition by thread order by place desc rows unbounded preceding)
    )
),

uses as (
    select
        timeline.*,
        carried.* exclude (seq),
        -- The diet's result is also that of the shell call that ran it.
        case
            when tool = 'diet' and original_tokens is not null then null
            when result_tokens between 0 and 1000000000 then result_tokens
        end as tokens,
        case
            when result_tokens >= 0 and original_tokens between 0 and 1000000000
                then original_tokens - least(result_tokens, 1000000000)
        end as saved,
        case when tokens > 8000 then tokens - 8000 end as excess,
        case when overhead_tokens between 0 and tokens then overhead_tokens end as overhead
    from timeline
    left join carried using (seq)
    where call_id is null
)

select
    thread_totals.seq,
    time_bucket(interval 15 minute, uses.started_at) as quarter_hour,
    spec_id,
    agent,
    thread_totals.model,
    thread_totals.team,
    mcp_server,
    tool,
    count(*) as calls,
    count(*) filter (where has_failed) as errors,
    count(*) filter (where duration_ms > 0) as timed_calls,
    cast(sum(greatest(duration_ms, 0)) as bigint) as duration_ms,
    count(tokens) as sized_calls,
    count(excess) as critical_results,
    min(reader_id) filter (where excess > 0) as call_id,
    max(tokens) as largest_tokens,
    cast(sum(tokens) as bigint) as result_tokens,
    cast(sum(overhead) as bigint) as overhead_tokens,
    cast(sum(tokens - overhead) as bigint) as data_tokens,
    cast(sum(saved) as bigint) as saved_tokens,
    try_cast(sum(tokens * sends) as bigint) as carried_tokens,
    try_cast(sum(tokens * rate) // 1000000 as bigint) as carried_micros,
    try_cast(sum(saved * rate) // 1000000 as bigint) as saved_micros,
    try_cast(sum(excess * avoidable_rate) // 1000000 as bigint) as excess_micros,
    try_cast(sum(tokens * plan_rate) // 1000000 as bigint) as plan_carried_micros,
    try_cast(sum(saved * plan_rate) // 1000000 as bigint) as plan_saved_micros,
    try_cast(sum(excess * plan_avoidable_rate) // 1000000 as bigint) as plan_excess_micros
from uses
inner join thread_totals using (thread)
group by all
-- In this order the rows compress best.
order by thread_totals.seq
