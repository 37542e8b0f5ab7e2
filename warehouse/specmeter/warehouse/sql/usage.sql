-- `calls` added up by quarter of an hour, which divides every time zone's day.
with

billed as (
    select
        *,
        date_trunc('hour', started_at)
        + interval 15 minute * cast(floor(minute(started_at) / 15) as integer) as quarter_hour,
        nullif(sent_model, '') as model,
        -- What is left of pruned calls is a total too, but they were itemised.
        coalesce(pruned_calls, case when row_type = 'call' then 1 else 0 end) as count_calls,
        row_type = 'remainder' and pruned_calls is null as is_remainder
    from calls
    where row_type in ('call', 'remainder')
)

select
    quarter_hour,
    spec_id,
    agent,
    provider,
    model,
    tier,
    phase,
    agent_version,
    user_name,
    repository,
    branch,
    service,
    team,
    cost_centre,
    billing_account,
    billing_mode,
    plan,
    cost_basis,
    is_remainder,
    cast(sum(count_calls) as bigint) as calls,
    cast(sum(
        case when uncached_input_tokens is null and output_tokens is null then count_calls else 0 end
    ) as bigint) as calls_without_usage,
    cast(sum(uncached_input_tokens) as bigint) as uncached_input_tokens,
    cast(sum(cache_read_tokens) as bigint) as cache_read_tokens,
    cast(sum(cache_write_tokens) as bigint) as cache_write_tokens,
    cast(coalesce(sum(cache_write_long_tokens), 0) as bigint) as cache_write_long_tokens,
    cast(sum(output_tokens) as bigint) as output_tokens,
    cast(coalesce(sum(reasoning_tokens), 0) as bigint) as reasoning_tokens,
    cast(coalesce(sum(web_search_requests), 0) as bigint) as web_search_requests,
    sum(cost_usd + discount_usd) as list_usd,
    sum(cost_usd) as cost_usd
from billed
group by
    quarter_hour, spec_id, agent, provider, model, tier, phase, agent_version, user_name,
    repository, branch, service, team, cost_centre, billing_account, billing_mode, plan,
    cost_basis, is_remainder
