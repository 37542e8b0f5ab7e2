-- One row a miss, a hit that the long lifetime may have made possible, or a
-- point at which to clear. `tokens` are those at stake; `write_tokens` of them
-- were paid as writes, and the rest as input (a miss) or as reads (the others).
with

openings as (
    select
        seq,
        case
            when is_short then 'below_minimum'
            when reads > 0 then 'warm_start'
            else 'first_call'
        end as kind,
        -- What other threads could have shared.
        case when reads > 0 then reads else least(cached, fixed_tokens) end as tokens,
        writes as write_tokens,
        turn > 1 or is_overtaken as has_sibling,
        short_seconds as lifetime_seconds,
        long_seconds,
        case when fixed_tokens is not null then last_at end as last_at
    from cache_turns
    where is_short or (turn = 1 and reads > 0 and fixed_tokens is not null) or (
        reads = 0
        and (writes > 0 or is_inferred and (next_reads > 0 or has_cache_counts and next_reads = 0))
        and (turn = 1 or seq in (select seq from cache_changes where cause = 'first_call'))
    )
),

pauses as (from cache_changes where cause = 'idle_expiry'),

-- Pauses in which the rest of the conversation went on working.
waits as (
    select pauses.seq
    from pauses
    asof inner join (
        from thread_calls
        where purpose = 'chat' and conversation_id in (select conversation_id from pauses)
            and row_type = 'call' and cache_read_tokens + cache_write_tokens > 0
    ) as others
        on pauses.conversation_id = others.conversation_id and pauses.started_at > others.started_at
    where date_diff('second', others.started_at, pauses.started_at) < pauses.lifetime_seconds
),

-- A cleared context is built again to 50,000 tokens, and each call up to the
-- next compaction carries less by the difference.
cleared as (
    select
        *,
        arg_min(left_cached, turn) over (partition by thread, stretch) - 50000 as dropped,
        case
            when turn = clearing_turn then dropped - reads + least(reads, coalesce(fixed_tokens, 0))
            when cause is not null then least(dropped, unread)
            else 0
        end as unwritten
    from cache_changes
    where turn >= clearing_turn
),

events as (
    from openings
    union all by name
    select
        seq,
        coalesce(cause, 'long_hit') as kind,
        case when cause is null then reads else unread end as tokens,
        case when cause is not null then least(unread, writes) end as write_tokens,
        previous_call_id,
        idle_ms // 1000 as idle_seconds,
        lifetime_seconds,
        long_seconds,
        case
            when cause = change then detail
            when cause = 'idle_expiry' and change is not null then 'also ' || change
            when cause = 'idle_expiry' and is_churning then 'also prefix_churn'
            when seq in (from waits) then 'waiting for subagents'
        end as detail
    from cache_changes
    where cause <> 'first_call' or (
        cause is null and reads > 0 and turn > 1
        and is_said_long and idle_ms > short_seconds * 1000
    )
    union all by name
    select
        arg_min(seq, turn) as seq,
        'clearing' as kind,
        cast(sum(dropped) as bigint) as tokens,
        cast(sum(unwritten) as bigint) as write_tokens,
        cast(coalesce(sum(unwritten) filter (where is_said_long), 0) as bigint) as long_tokens
    from cleared
    group by thread, stretch, price_id
)

select
    seq,
    kind,
    call_id,
    previous_call_id,
    conversation_id,
    started_at,
    spec_id,
    agent,
    nullif(sent_model, '') as model,
    team,
    case when cost_basis <> 'unpriced' then price_id end as price_id,
    billing_mode,
    idle_seconds,
    lifetime_seconds,
    long_seconds,
    last_at,
    detail,
    tokens,
    coalesce(write_tokens, 0) as write_tokens,
    coalesce(long_tokens, least(coalesce(cache_write_long_tokens, 0), write_tokens), 0)
        as write_long_tokens,
    case
        when kind in ('first_call', 'warm_start') and purpose = 'chat' and (
            system_hash is not null
            or agent not in ('custom', 'subagent') and (conversation_id is not null or has_sibling)
        ) then hash(
            user_name, service, agent, sent_model, tools_hash, system_hash,
            case when system_hash is null then spec_id end,
            case
                when system_hash is null and not coalesce(ended_at > started_at, false)
                    then conversation_id
            end
        )
    end as prefix_key,
    -- An entry can be read once the answer begins. Transcripts give no duration.
    case
        when prefix_key is not null then least(
            coalesce(nullif(date_diff('millisecond', started_at, ended_at), 0), 2000), 10000
        )
    end as writing_ms
from thread_calls
inner join events using (seq)
