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
    case when kind = 'long_hit' then 'short_lifetime' else 'clear' end,
    call_id, started_at, spec_id, agent, model, team, billing_mode,
    case
        when kind = 'long_hit' then cast(tokens as decimal(19, 0)) * (read_usd - write_usd)
        else
            cast(tokens as decimal(19, 0)) * read_usd
            + cast(write_tokens as decimal(19, 0)) * (write_usd - read_usd)
            + cast(write_long_tokens as decimal(19, 0)) * (write_long_usd - write_usd)
    end
from stored_cache_events()
left join cache_rates using (price_id, billing_mode)
where kind in ('long_hit', 'clearing')
