select
    call_id,
    started_at,
    date_diff('millisecond', started_at, ended_at) as duration_ms,
    spec_id,
    agent,
    agent_version,
    conversation_id,
    provider,
    nullif(sent_model, '') as model,
    error_type,
    lower(hex(trace_id)) as trace_id,
    lower(hex(span_id)) as span_id
from stored_calls()
where row_type = 'failed'
