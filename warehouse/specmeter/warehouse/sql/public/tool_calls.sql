select
    coalesce(
        lower(hex(record_id)),
        md5(hex(trace_id) || hex(span_id) || cast(epoch_us(started_at) as varchar))
    ) as tool_use_id,
    started_at,
    duration_ms,
    spec_id,
    agent,
    conversation_id,
    thread_id,
    tool,
    tool_call_id,
    error_type,
    arguments_size,
    arguments_hash,
    result_size,
    coalesce(result_tokens, cast(ceil(result_size / 3.5) as bigint)) as result_tokens,
    original_tokens,
    overhead_tokens,
    hazard,
    mcp_server,
    mcp_method,
    mcp_protocol_version,
    mcp_session_id,
    lower(hex(trace_id)) as trace_id,
    lower(hex(span_id)) as span_id
from stored_tool_calls()
