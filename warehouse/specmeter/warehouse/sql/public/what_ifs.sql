with

-- A lifetime changes the rate of every write, besides the calls that it decides.
rewritten as (
    select
        spec_id,
        agent,
        billing_mode,
        unnest(['long_lifetime', 'short_lifetime']) as scenario,
        unnest([cache_write_long_tokens - cache_write_tokens, cache_write_long_tokens]) as tokens,
        cast(tokens as decimal(19, 0)) * (write_long_usd - write_usd) as change_usd
    from cache_economics
    inner join cache_rates using (price_id, billing_mode)
    where write_long_usd > write_usd
),

changes as (
    select scenario, spec_id, agent, billing_mode, change_usd, call_id from cache_replays
    union all
    select scenario, spec_id, agent, billing_mode, change_usd, null from rewritten where tokens <> 0
)

select
    scenario,
    spec_id,
    agent,
    count(call_id) as occurrences,
    sum(case when billing_mode = 'plan' then 0 else change_usd end) as saving_usd,
    sum(case when billing_mode = 'plan' then change_usd else 0 end) as plan_list_usd
from changes
group by scenario, spec_id, agent
