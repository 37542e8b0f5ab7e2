-- One row a group of calls that any price list treats alike, as their mean
-- call. Pricing millions of calls again one by one would take seconds.
select
    agent,
    sent_provider,
    sent_model,
    provider,
    date_trunc('hour', started_at) as started_at,
    tier as served_tier,
    cast(null as varchar) as requested_tier,
    cast(null as varchar) as speed,
    inference_geo,
    server_address,
    is_total,
    has_cache_split,
    billing_mode,
    coalesce(purpose not in ('chat', 'agent_total'), false) as is_side_call,
    count(*) as members,
    count(*) filter (where row_type = 'call') as calls,
    sum(cost_usd) as cost_usd,
    sum(list_usd) as list_usd,
    cast(round(avg(uncached_input_tokens)) as bigint) as uncached_input_tokens,
    cast(round(avg(cache_read_tokens)) as bigint) as cache_read_tokens,
    cast(round(avg(cache_write_tokens)) as bigint) as cache_write_tokens,
    cast(round(avg(coalesce(cache_write_long_tokens, 0))) as bigint) as cache_write_long_tokens,
    cast(round(avg(output_tokens)) as bigint) as output_tokens,
    cast(round(avg(coalesce(web_search_requests, 0))) as bigint) as web_search_requests
from chosen
where row_type in ('call', 'remainder') and purpose is distinct from 'embeddings'
group by
    agent, sent_provider, sent_model, provider, date_trunc('hour', chosen.started_at), tier,
    inference_geo, server_address, is_total, has_cache_split, billing_mode, is_side_call,
    chosen.list_usd is null,
    -- Long-context cliffs lie at multiples of 4,000 tokens, from 32,000 up.
    greatest(
        (chosen.uncached_input_tokens + chosen.cache_read_tokens + chosen.cache_write_tokens - 1)
        // 4000,
        7
    ),
    chosen.web_search_requests
