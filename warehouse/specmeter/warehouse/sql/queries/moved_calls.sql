-- `alike`, each row with its new model. Where a cache is in use but reports no
-- writes, the new input is what another model would bill as writes.
with

moved as (
    select
        alike.*,
        choices.new_model,
        choices.new_tier,
        case
            when choices.new_model <> alike.sent_model
                and max(cache_read_tokens) over kind > 0 and max(cache_write_tokens) over kind = 0
                then uncached_input_tokens
            else 0
        end as unreported_writes
    from alike
    inner join choices
        on alike.agent is not distinct from choices.agent
        and alike.sent_model = choices.sent_model
        and alike.is_side_call = choices.is_side_call
    window kind as (partition by alike.agent, alike.sent_model)
)

select * replace (
    uncached_input_tokens - unreported_writes as uncached_input_tokens,
    cache_write_tokens + unreported_writes as cache_write_tokens
)
from moved
