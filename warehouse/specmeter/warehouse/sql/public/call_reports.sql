with

members as (
    select call_id, seq, true as is_lead
    from stored_calls()
    where row_type <> 'remainder'
    union all
    select calls.call_id, labels.seq, false as is_lead
    from stored_labels() as labels
    inner join stored_calls() as calls on labels.seq + labels.lead_offset = calls.seq
)

select
    members.call_id,
    reports.record_id,
    members.is_lead,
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
from members
inner join stored_labelled() as reports on members.seq = reports.seq
