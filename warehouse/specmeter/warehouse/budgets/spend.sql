-- One row an account that `changes` adds to or takes from: rows of usage, each
-- with a `sign`. Days and months that are over are left out.
with

summed as (
    select
        sign,
        spec_id,
        team,
        user_name,
        repository,
        agent,
        billing_mode = 'plan' as is_plan,
        cost_basis = 'unpriced' as is_unpriced,
        if(quarter_hour >= $since, quarter_hour, null) as quarter_hour,
        -- A flat plan charges nothing for a call, so its value is what is limited.
        coalesce(sum(if(billing_mode = 'plan', list_usd, cost_usd)), 0) as usd,
        coalesce(sum(uncached_input_tokens), 0) + coalesce(sum(cache_read_tokens), 0)
        + coalesce(sum(cache_write_tokens), 0) + coalesce(sum(output_tokens), 0) as tokens
    from changes
    group by all
),

dated as (
    select
        spec_id,
        team,
        user_name,
        repository,
        agent,
        $local_day as day,
        sum(sign * usd) as usd,
        sum(sign * tokens) as tokens,
        sum(if(is_unpriced, sign * tokens, 0)) as unpriced_tokens,
        sum(if(is_plan, sign * usd, 0)) as plan_usd,
        sum(usd) filter (where quarter_hour >= $recent) as recent_usd,
        sum(tokens) filter (where quarter_hour >= $recent) as recent_tokens,
        min(quarter_hour) filter (where quarter_hour >= $recent) as recent_since
    from summed
    group by all
),

owned as (
    select
        * exclude (spec_id, team, user_name, repository),
        unnest(['', 'spec', 'team', 'user', 'repository']) as kind,
        unnest([
            '', nullif(spec_id, ''), nullif(team, ''), nullif(user_name, ''), nullif(repository, '')
        ]) as name
    from dated
),

by_agent as (
    select * replace (unnest(['', nullif(agent, '')]) as agent)
    from owned
    where name is not null
),

by_period as (
    select
        *,
        unnest([
            '',
            if(left(day, 7) >= left($today, 7), left(day, 7), null),
            if(day >= $today, day, null)
        ]) as period
    from by_agent
    where agent is not null
)

select
    kind,
    name,
    agent,
    period,
    cast(sum(usd) * 1000000000 as hugeint) as nanos,
    sum(tokens) as tokens,
    sum(unpriced_tokens) as unpriced_tokens,
    sum(plan_usd) as plan_usd,
    cast(sum(recent_usd) * 1000000000 as hugeint) as recent_nanos,
    sum(recent_tokens) as recent_tokens,
    min(recent_since) as recent_since
from by_period
where period is not null
group by kind, name, agent, period
