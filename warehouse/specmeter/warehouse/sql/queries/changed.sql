-- One row for each row of `changed`, as `priced` takes it: the call as if it
-- had gone to `new_model` in `new_tier`.
select
    changed.place as seq,
    new_sellers.new_sent_provider as sent_provider,
    changed.new_model as sent_model,
    changed.started_at,
    coalesce(changed.new_tier, changed.served_tier) as served_tier,
    changed.requested_tier,
    case when changed.new_tier is null then changed.speed end as speed,
    changed.inference_geo,
    changed.server_address,
    changed.is_total,
    changed.has_cache_split,
    -- A flat plan does not cover another seller's model.
    case
        when changed.provider is not distinct from new_sellers.new_provider
            then changed.billing_mode
        else 'per_token'
    end as billing_mode,
    changed.uncached_input_tokens,
    changed.cache_read_tokens,
    changed.cache_write_tokens,
    changed.cache_write_long_tokens,
    changed.output_tokens,
    changed.web_search_requests
from changed
inner join new_sellers
    on changed.sent_provider = new_sellers.sent_provider
    and changed.sent_model = new_sellers.sent_model
    and changed.new_model = new_sellers.new_model
