-- A SPEC's usage, over all its agents.
with sums as (
    select
        spec_id,
        sum(uncached_input_tokens) as uncached_input_tokens,
        sum(cache_read_tokens) as cache_read_tokens,
        sum(cache_write_tokens) as cache_write_tokens,
        sum(output_tokens) as output_tokens,
        sum(cost_usd) as cost_usd,
        sum(unpriced_tokens) as unpriced_tokens
    from spec_usage
    group by spec_id
)

select
    *,
    uncached_input_tokens + cache_read_tokens + cache_write_tokens as input_tokens,
    coalesce(input_tokens + output_tokens, input_tokens, output_tokens) as tokens,
    cache_read_tokens / nullif(input_tokens, 0) as cache_hit_ratio
from sums
