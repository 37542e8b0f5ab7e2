-- One row a point in `pooled_totals` and a kind of token: what the point adds
-- to those before it. Points of pools that are not due only serve as baselines.
with

stepped as (
    select
        *,
        lag(value) over series as previous,
        lag(sample_count) over series as previous_count,
        max(value) over (
            partition by stream_id, started_at order by ended_at, value
            rows between unbounded preceding and 1 preceding
        ) as highest,
        max(value) over (
            partition by lineage order by ended_at, value, stream_id
            rows between unbounded preceding and 1 preceding
        ) as highest_in_lineage
    from pooled_totals
    where value is not null
    window series as (partition by stream_id, started_at order by ended_at, value)
),

baselined as (
    select
        *,
        case
            when not is_cumulative then 0
            when lineage is not null then least(value, coalesce(highest, highest_in_lineage, 0))
            -- The series began at some unknown time, so its first value is no new usage.
            when previous is null and started_at = ended_at then value
            when value >= previous then previous
            else 0
        end as baseline
    from stepped
    where is_due
)

select
    baselined.*,
    baselined.scope || ' ' || token_types.source as source,
    token_types.kind,
    (baselined.value - baselined.baseline) * token_types.sign as tokens,
    case
        when token_types.counts_calls then baselined.sample_count - case
            when baselined.baseline > 0
                then coalesce(baselined.previous_count, baselined.sample_count)
            else 0
        end
    end as samples
from baselined
inner join token_types
    on baselined.metric = token_types.metric and baselined.token_type = token_types.token_type
