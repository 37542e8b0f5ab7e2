select
    calls.call_id,
    reports.record_id,
    reports.seq = calls.seq as is_lead,
    reports.signal,
    reports.scope,
    reports.name,
    reports.started_at,
    reports.spec_id,
    reports.agent,
    reports.model,
    reports.response_id,
    reports.request_id,
    reports.input_tokens as sent_input_tokens,
    reports.cache_read_tokens as sent_cache_read_tokens,
    reports.cache_write_tokens as sent_cache_write_tokens,
    reports.cache_write_long_tokens as sent_cache_write_long_tokens,
    reports.output_tokens as sent_output_tokens,
    reports.reasoning_tokens as sent_reasoning_tokens
from stored_calls() as calls
inner join stored_labelled() as reports on calls.seq = reports.lead_seq
where calls.row_type <> 'remainder'
