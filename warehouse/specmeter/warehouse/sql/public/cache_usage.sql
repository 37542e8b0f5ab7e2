select
    started_at,
    spec_id,
    agent,
    nullif(sent_model, '') as model,
    team,
    billing_mode,
    price_id,
    uncached_input_tokens,
    cache_read_tokens,
    cache_write_tokens,
    cache_write_long_tokens
from stored_calls()
where row_type in ('call', 'remainder') and has_cache_split and uncached_input_tokens is not null
