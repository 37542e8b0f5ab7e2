with

summed as (
    select
        mcp_server,
        tool,
        cast(sum(calls) as bigint) as calls,
        sum(errors) / sum(calls) as error_ratio,
        cast(sum(duration_ms) / nullif(sum(timed_calls), 0) as bigint) as mean_duration_ms,
        cast(sum(result_tokens) as bigint) as result_tokens,
        cast(ceil(sum(result_tokens) / nullif(sum(sized_calls), 0)) as bigint) as mean_tokens,
        max(largest_tokens) as largest_tokens,
        -- Overhead with no data is infinite, and nothing at all is 0.
        if(sum(overhead_tokens) = 0, 0, sum(overhead_tokens) / sum(data_tokens)) as overhead_ratio,
        cast(sum(carried_tokens) as bigint) as carried_tokens,
        sum(carried_usd) as carried_usd,
        cast(sum(saved_tokens) as bigint) as saved_tokens,
        sum(saved_usd) as saved_usd,
        sum(plan_carried_usd) as plan_carried_usd,
        sum(plan_saved_usd) as plan_saved_usd
    from tool_usage
    group by mcp_server, tool
)

select
    mcp_server,
    tool,
    calls,
    error_ratio,
    mean_duration_ms,
    result_tokens,
    mean_tokens,
    largest_tokens,
    case
        when largest_tokens <= 1000 then 'low'
        when largest_tokens <= 4000 then 'medium'
        when largest_tokens <= 8000 then 'high'
        when largest_tokens > 8000 then 'critical'
    end as risk,
    overhead_ratio,
    overhead_ratio > 0.3 as is_over_limit,
    carried_tokens,
    carried_usd,
    saved_tokens,
    saved_usd,
    plan_carried_usd,
    plan_saved_usd
from summed
