with

days as (
    select
        cast(date_trunc('day', quarter_hour) as timestamp) as day,
        if(grouping(spec_id) = 0, 'spec', 'agent') as dimension,
        spec_id,
        agent,
        sum(cost_usd) as cost_usd
    from usage_detail
    group by grouping sets ((day, spec_id), (day, agent))
    having sum(cost_usd) > 0 and coalesce(spec_id, agent) is not null
),

compared as (
    select
        *,
        count(*) over earlier as earlier_days,
        quantile_disc(cost_usd, 0.5) over earlier as baseline_usd,
        max(cost_usd) over earlier as highest_usd
    from days
    window earlier as (
        partition by dimension, spec_id, agent
        order by day rows between 28 preceding and 1 preceding
    )
)

select
    day,
    spec_id,
    agent,
    cost_usd,
    baseline_usd,
    round(cost_usd / baseline_usd, 2) as times_baseline
from compared
where
    earlier_days >= 5
    and cost_usd > 5 * baseline_usd
    and cost_usd > 3 * highest_usd
    and cost_usd > baseline_usd + 5
