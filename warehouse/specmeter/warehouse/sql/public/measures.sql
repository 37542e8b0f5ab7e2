-- What every report shows of a set of `usage_detail` rows. It is a select
-- list: `spec_usage`, `report` and the dashboard each add their own keys.
cast(sum(calls) as bigint) as calls,
cast(sum(uncached_input_tokens) as bigint) as uncached_input_tokens,
cast(sum(cache_read_tokens) as bigint) as cache_read_tokens,
cast(sum(cache_write_tokens) as bigint) as cache_write_tokens,
cast(sum(cache_write_long_tokens) as bigint) as cache_write_long_tokens,
cast(sum(output_tokens) as bigint) as output_tokens,
cast(sum(reasoning_tokens) as bigint) as reasoning_tokens,
sum(cache_read_tokens)
/ nullif(sum(uncached_input_tokens + cache_read_tokens + cache_write_tokens), 0)
    as cache_hit_ratio,
sum(list_usd) as list_usd,
sum(cost_usd) as cost_usd,
coalesce(sum(cost_usd) filter (where cost_basis = 'assumed'), 0) as assumed_usd,
cast(coalesce(sum(calls) filter (where cost_basis = 'unpriced'), 0) as bigint) as unpriced_calls,
cast(coalesce(sum(
    coalesce(uncached_input_tokens + cache_read_tokens + cache_write_tokens, 0)
    + coalesce(output_tokens, 0)
) filter (where cost_basis = 'unpriced'), 0) as bigint) as unpriced_tokens,
cast(sum(calls_without_usage) as bigint) as calls_without_usage
