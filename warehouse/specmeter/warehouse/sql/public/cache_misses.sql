with

-- Siblings may be separate conversations, so they meet only here.
siblings as (
    select
        seq,
        least(tokens, lag(tokens) over starts) as shared_tokens,
        started_at < lag(started_at + to_milliseconds(writing_ms)) over starts
        and shared_tokens >= greatest(512, 0.8 * tokens, 0.8 * lag(tokens) over starts) as is_parallel
    from stored_cache_events()
    where prefix_key is not null and kind = 'first_call'
    window starts as (partition by prefix_key order by started_at, call_id)
),

misses as (
    select
        events.*,
        case when kind = 'first_call' and is_parallel then 'parallel_cold_start' else kind end
            as cause,
        case cause
            when 'parallel_cold_start' then shared_tokens
            when 'first_call' then 0
            when 'below_minimum' then 0
            else tokens
        end as lost_tokens
    from stored_cache_events() as events
    left join (from siblings where is_parallel) using (seq)
    where kind not in ('long_hit', 'warm_start', 'clearing')
),

priced as (
    select
        *,
        case
            when lost_tokens = 0 then 0
            else
                cast(lost_tokens as decimal(19, 0)) * (input_usd - read_usd)
                + cast(least(write_tokens, lost_tokens) as decimal(19, 0)) * (write_usd - input_usd)
                + cast(least(write_long_tokens, lost_tokens) as decimal(19, 0))
                * (write_long_usd - write_usd)
        end as excess
    from misses
    left join cache_rates using (price_id, billing_mode)
)

select
    call_id,
    started_at,
    spec_id,
    agent,
    model,
    team,
    conversation_id,
    cause,
    detail,
    case
        when cause in ('first_call', 'below_minimum', 'compaction') then false
        -- With two causes, mending either alone saves nothing.
        when cause = 'unknown' or detail like 'also %' then null
        else true
    end as is_avoidable,
    cause = 'parallel_cold_start' as is_estimate,
    lost_tokens,
    case when billing_mode = 'plan' then 0 else excess end as excess_cost_usd,
    case when billing_mode = 'plan' then excess else 0 end as plan_list_usd,
    previous_call_id,
    idle_seconds,
    case when previous_call_id is not null then lifetime_seconds end as lifetime_seconds,
    long_seconds as long_lifetime_seconds,
    billing_mode,
    price_id
from priced
