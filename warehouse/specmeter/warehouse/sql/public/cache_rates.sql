-- A missing rate falls back to the nearest one, as it does in a call's cost.
with

rates as (
    select
        price_id,
        'per_token' as billing_mode,
        input_per_mtok as input,
        cache_read_per_mtok as read,
        cache_write_per_mtok as write,
        cache_write_long_per_mtok as write_long
    from prices
    union all
    select
        price_id,
        'plan',
        coalesce(list_input_per_mtok, input_per_mtok),
        coalesce(list_cache_read_per_mtok, cache_read_per_mtok),
        coalesce(list_cache_write_per_mtok, cache_write_per_mtok),
        coalesce(list_cache_write_long_per_mtok, cache_write_long_per_mtok)
    from prices
)

select
    price_id,
    billing_mode,
    input * 0.000001 as input_usd,
    coalesce(read, input) * 0.000001 as read_usd,
    coalesce(write, input) * 0.000001 as write_usd,
    coalesce(write_long, write, input) * 0.000001 as write_long_usd,
    (write_usd - read_usd) / nullif(input_usd - read_usd, 0) as break_even_sends,
    (write_long_usd - read_usd) / nullif(input_usd - read_usd, 0) as long_break_even_sends
from rates
