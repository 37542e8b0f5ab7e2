-- What is shown of a set of `cache_economics` rows. It is a select list.
cast(sum(uncached_input_tokens + cache_read_tokens + cache_write_tokens) as bigint) as input_tokens,
cast(sum(cache_read_tokens) as bigint) as cache_read_tokens,
cast(sum(cache_write_tokens) as bigint) as cache_write_tokens,
sum(cache_read_tokens) / nullif(input_tokens, 0) as cache_hit_ratio,
-- Reads from a cache that reports no writes would flatter the reuse.
1 + sum(cache_read_tokens) filter (where cache_write_tokens > 0)
/ nullif(sum(cache_write_tokens), 0) as sends_per_write,
sum(break_even_sends * cache_write_tokens)
/ nullif(sum(cache_write_tokens) filter (where break_even_sends is not null), 0)
    as break_even_sends,
sum(case when billing_mode = 'plan' then 0 else saved_usd end) as saved_usd,
sum(case when billing_mode = 'plan' then saved_usd else 0 end) as plan_list_usd,
cast(coalesce(sum(cache_read_tokens + cache_write_tokens) filter (where saved_usd is null), 0)
    as bigint) as unpriced_tokens
