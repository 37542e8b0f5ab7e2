select
    record_id,
    signal,
    scope,
    name,
    started_at,
    spec_id,
    agent,
    service,
    model,
    input_tokens as sent_input_tokens,
    cache_read_tokens as sent_cache_read_tokens,
    cache_write_tokens as sent_cache_write_tokens,
    cache_write_long_tokens as sent_cache_write_long_tokens,
    output_tokens as sent_output_tokens,
    reasoning_tokens as sent_reasoning_tokens,
    coalesce(problem, 'the reports of this call contradict each other') as reason
from stored_labelled()
where seq in (
    select seq from stored_labels() where problem is not null
    union all
    select seq from stored_calls() where row_type = 'impossible'
)
