-- The calls before the horizon, added up. The keys are those that `usage`, the
-- bridge and the remainders of longer-lived totals need.
select
    -(1::bigint << 62) as seq,  -- It belongs to no record.
    'remainder' as row_type,
    time_bucket(interval 15 minute, started_at) as started_at,
    spec_id, agent, agent_version, phase, user_name, repository, branch,
    service, other_service, instance, other_instance, conversation_id, other_conversation_id,
    sent_provider, sent_model, requested_model, provider, tier, price_id, cost_basis, cost_note,
    team, cost_centre, billing_account, billing_mode, plan, has_cache_split, remainder_of,
    sum(coalesce(pruned_calls, case when row_type = 'call' then 1 end)) as pruned_calls,
    sum(uncached_input_tokens) as uncached_input_tokens,
    sum(cache_read_tokens) as cache_read_tokens,
    sum(cache_write_tokens) as cache_write_tokens,
    sum(cache_write_long_tokens) as cache_write_long_tokens,
    sum(output_tokens) as output_tokens,
    sum(reasoning_tokens) as reasoning_tokens,
    sum(web_search_requests) as web_search_requests,
    sum(discount_usd) as discount_usd,
    sum(cost_usd) as cost_usd
from (
    select
        *,
        row_type = 'call' or pruned_calls is not null as is_itemised,
        uncached_input_tokens is null and output_tokens is null as lacks_usage
    from stored_calls
    where row_type in ('call', 'remainder') and started_at < (select pruned_before from horizon)
)
group by
    time_bucket(interval 15 minute, started_at), is_itemised, lacks_usage,
    spec_id, agent, agent_version, phase, user_name, repository, branch,
    service, other_service, instance, other_instance, conversation_id, other_conversation_id,
    sent_provider, sent_model, requested_model, provider, tier, price_id, cost_basis, cost_note,
    team, cost_centre, billing_account, billing_mode, plan, has_cache_split, remainder_of
