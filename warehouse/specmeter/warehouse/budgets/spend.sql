-- One row an account that `changes` adds to or takes from: rows of usage, each
-- with a `sign`. Days and months that are over are left out.
with

measured as (
    select
        *,
        -- A flat plan charges nothing for a call, so its value is what is limited.
        cast(coalesce(if(billing_mode = 'plan', list_usd, cost_usd), 0) * 1000000000 as bigint)
            as nanos,
        coalesce(uncached_input_tokens, 0) + coalesce(cache_read_tokens, 0)
        + coalesce(cache_write_tokens, 0) + coalesce(output_tokens, 0) as tokens
    from changes
),

summed as (
    select
        spec_id,
        team,
        user_name,
        repository,
        agent,
        if(quarter_hour >= $since, quarter_hour, null) as quarter_hour,
        sum(sign * nanos) as nanos,
        sum(sign * tokens) as tokens,
        sum(if(cost_basis = 'unpriced', sign * tokens, 0)) as unpriced_tokens,
        sum(if(billing_mode = 'plan', sign * nanos, 0)) as plan_nanos
    from measured
    group by all
),

dated as (
    select
        * exclude (quarter_hour, nanos, tokens, unpriced_tokens, plan_nanos),
        $local_day as day,
        sum(nanos) as nanos,
        sum(tokens) as tokens,
        sum(unpriced_tokens) as unpriced_tokens,
        sum(plan_nanos) as plan_nanos,
        sum(nanos) filter (where quarter_hour >= $recent) as recent_nanos,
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
    sum(nanos) as nanos,
    sum(tokens) as tokens,
    sum(unpriced_tokens) as unpriced_tokens,
    sum(plan_nanos) as plan_nanos,
    sum(recent_nanos) as recent_nanos,
    sum(recent_tokens) as recent_tokens,
    min(recent_since) as recent_since
from by_period
where period is not null
group by kind, name, agent, period
