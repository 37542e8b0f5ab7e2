with

-- A pause is worth mending only if nothing else broke the prefix too.
mended as (
    select
        *,
        unnest([
            case when cause = 'parallel_cold_start' then 'stagger' end,
            case when cause = 'idle_expiry' and detail is null then 'ask_earlier' end,
            case
                when cause = 'idle_expiry' and idle_seconds < long_lifetime_seconds
                    and write_long_usd > write_usd then 'long_lifetime'
            end
        ]) as scenario
    from cache_misses
    left join cache_rates using (price_id, billing_mode)
    where cause = 'parallel_cold_start' or (cause = 'idle_expiry' and is_avoidable)
),

-- Threads of one agent share its tools and system prompt, so the lifetime also
-- decides whether one of them finds what the last one left.
starts as (
    select
        *,
        date_diff('second', max(last_at) over earlier, started_at) as unused_seconds
    from stored_cache_events()
    where last_at is not null and prefix_key is not null
    window earlier as (
        partition by prefix_key order by started_at
        range between unbounded preceding and interval 10 second preceding
    )
),

changed as (
    from stored_cache_events() where kind in ('long_hit', 'clearing')
    union all by name
    from starts
    where unused_seconds between lifetime_seconds + 1 and long_seconds
        and (kind = 'warm_start') = (write_long_tokens > 0)
)

select
    scenario, call_id, started_at, spec_id, agent, model, team, billing_mode,
    case
        when scenario = 'long_lifetime'
            then cast(lost_tokens as decimal(19, 0)) * (write_long_usd - read_usd)
        else excess_cost_usd + plan_list_usd
    end as change_usd
from mended
where scenario is not null
union all
select
    case kind
        when 'clearing' then 'clear'
        when 'first_call' then 'long_lifetime'
        else 'short_lifetime'
    end,
    call_id, started_at, spec_id, agent, model, team, billing_mode,
    case
        when kind = 'first_call' then cast(tokens as decimal(19, 0)) * (write_long_usd - read_usd)
        when kind <> 'clearing' then cast(tokens as decimal(19, 0)) * (read_usd - write_usd)
        else
            cast(tokens as decimal(19, 0)) * read_usd
            + cast(write_tokens as decimal(19, 0)) * (write_usd - read_usd)
            + cast(write_long_tokens as decimal(19, 0)) * (write_long_usd - write_usd)
    end
from changed
left join cache_rates using (price_id, billing_mode)
where kind <> 'first_call' or write_long_usd > write_usd
