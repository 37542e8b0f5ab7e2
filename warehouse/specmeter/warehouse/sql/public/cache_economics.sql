with

summed as (
    select
        spec_id,
        agent,
        model,
        team,
        billing_mode,
        price_id,
        sum(uncached_input_tokens) as uncached,
        sum(cache_read_tokens) as reads,
        sum(cache_write_tokens) as writes,
        coalesce(sum(cache_write_long_tokens), 0) as long_writes
    from cache_usage
    group by all
)

select
    spec_id,
    agent,
    model,
    team,
    billing_mode,
    price_id,
    cast(uncached as bigint) as uncached_input_tokens,
    cast(reads as bigint) as cache_read_tokens,
    cast(writes as bigint) as cache_write_tokens,
    cast(long_writes as bigint) as cache_write_long_tokens,
    reads * (input_usd - read_usd) as read_saving_usd,
    (writes - long_writes) * (write_usd - input_usd) + long_writes * (write_long_usd - input_usd)
        as write_premium_usd,
    read_saving_usd - write_premium_usd as saved_usd,
    ((writes - long_writes) * break_even_sends + long_writes * long_break_even_sends)
    / nullif(writes, 0) as break_even_sends
from summed
left join cache_rates using (price_id, billing_mode)
