-- One row a call of each thread that lost tokens, paused or grew long: what
-- changed since the call before it, and the cause if it missed.
with

-- A thread that never hits is judged only if its zeros were really sent, and it
-- grows as a conversation does. Unrelated prompts have nothing to read.
eventful as (
    select thread
    from cache_turns
    group by thread
    having
        (
            max(reads + writes) > 0
            or bool_and(has_cache_counts)
            and countif(inputs > left_cached) >= 0.8 * count(left_cached)
            and (bool_or(has_conversation) or count(*) > 3)
        )
        and bool_or(
            left_cached - reads >= 256 or idle_ms > short_seconds * 1000 or left_cached >= 100000
        )
),

turns as (from cache_turns where thread in (from eventful)),

compared as (
    select
        turns.*,
        price_id,
        conversation_id,
        lag(call_id) over in_order as previous_call_id,
        greatest(least(left_cached, inputs) - reads, 0) as unread,
        inputs / lag(inputs) over in_order as growth,
        lag(is_inferred) over in_order as was_inferred,
        lag(is_overtaken) over in_order as is_concurrent,
        -- A write that is partly short-lived breaks at the short lifetime.
        last_value(case when writes > 0 then cache_write_long_tokens = writes end ignore nulls)
            over (in_order rows between unbounded preceding and 1 preceding) as is_said_long,
        -- Where the kind of write is not reported, a hit after a pause shows it.
        bool_or(idle_ms > short_seconds * 1100 and reads >= left_cached and reads > 0)
            over (partition by thread) as is_shown_long,
        -- An emitter that tells the system prompt would tell the tools, had there been any.
        if(product is null and system_hash is not null, '', null) as no_tools,
        coalesce(tools_sorted_hash, tools_hash, no_tools) as tool_set,
        case
            when sent_model <> lag(sent_model) over in_order then 'model_switch'
            when tools_hash <> lag(tools_hash) over in_order then 'tools_changed'
            when tool_set <> lag(tool_set) over in_order then 'tools_changed'
            when system_hash <> lag(system_hash) over in_order then 'system_changed'
            when effort <> lag(effort) over in_order then 'effort_switch'
        end as change,
        case change
            when 'model_switch' then lag(sent_model) over in_order || ' to ' || sent_model
            when 'effort_switch' then lag(effort) over in_order || ' to ' || effort
            when 'tools_changed' then case
                when tools_sorted_hash = lag(tools_sorted_hash) over in_order then 'order only'
            end
        end as detail,
        case
            -- Another system prompt with other tools or another model is an unnamed
            -- subagent or side call, unless it takes the context over for good.
            when product is null then
                system_hash <> lag(system_hash) over in_order
                and (change = 'model_switch' or tool_set <> lag(tool_set) over in_order)
                and (
                    reads > 0 or growth not between 1 and 1.5
                    or lag(system_hash) over in_order = last_value(system_hash)
                        over (in_order rows between current row and unbounded following)
                )
            -- Without ids, subagents of one name follow each other in one thread.
            else thread_id is null and agent <> 'main' and growth < 1
        end as is_newcomer
    from thread_calls
    inner join turns using (seq)
    window in_order as (partition by thread order by turn)
),

-- Some emitters do not tell a subagent's calls from its lead's. A call that is
-- the first to read exactly what another left continues that one.
first_reads as (
    select thread, reads as tokens, min(turn) as turn from turns where reads > 0 group by all
),

first_writes as (
    select thread, cached as tokens, min(turn) as turn from turns where writes > 0 group by all
),

continued as (
    select thread, tokens, first_reads.turn as by_turn
    from first_reads
    inner join first_writes using (thread, tokens)
    where first_reads.turn > first_writes.turn
),

judged as (
    select
        compared.*,
        case
            when coalesce(is_said_long, is_shown_long) then coalesce(long_seconds, 3600)
            else short_seconds
        end as lifetime_seconds,
        case
            when compared.turn = 1 or own.by_turn is not null then null
            -- An automatic cache works in blocks and promises no full hit.
            when unread < 256 or (was_inferred and unread < 0.3 * left_cached) then null
            when is_concurrent or is_newcomer then 'first_call'
            when later.by_turn is not null and (growth < 0.8 or change is null) then 'first_call'
            when growth < 0.8 then 'compaction'
            when idle_ms > lifetime_seconds * 1000 then 'idle_expiry'
            else coalesce(change, 'unknown')
        end as sign
    from compared
    left join continued as own on compared.thread = own.thread and compared.turn = own.by_turn
    left join continued as later
        on compared.thread = later.thread
        and compared.left_cached = later.tokens
        and compared.turn < later.by_turn
),

streaks as (
    select
        *,
        count(*) filter (where sign is null) over in_order as streak,
        count(*) filter (where sign = 'compaction') over in_order as stretch
    from judged
    window in_order as (partition by thread order by turn)
)

select
    * exclude (sign, streak),
    -- With no writes reported, only growth tells a conversation from a series of tasks.
    count(*) filter (where sign = 'unknown') over misses >= 3
    and countif(growth > 1 or not was_inferred) filter (where sign is not null) over misses
    >= 0.8 * count(sign) over misses as is_churning,
    case
        when sign is distinct from 'unknown' then sign
        when is_churning then 'prefix_churn'
        when growth < 1 then 'compaction'
        else 'unknown'
    end as cause,
    min(turn) filter (where left_cached >= 100000 and sign is distinct from 'compaction')
        over (partition by thread, stretch) as clearing_turn
from streaks
window misses as (partition by thread, streak)
