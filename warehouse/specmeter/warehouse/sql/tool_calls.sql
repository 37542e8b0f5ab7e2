-- One row a tool call: each field from the best report that has it.
with

reports as not materialized (
    select
        staged.* replace (
            attributed.spec_id as spec_id,
            attributed.agent as agent,
            attributed.conversation_id as conversation_id,
            attributed.thread_id as thread_id
        ),
        epoch_us(staged.ended_at) - epoch_us(staged.started_at) as duration_us,
        ranked.is_alone,
        ranked.place,
        ranked.lead_seq,
        attributed.spec_rank,
        attributed.agent_rank
    from staged
    inner join (attributed inner join ranked on attributed.seq = ranked.seq)
        on staged.seq = attributed.seq
    where staged.kind = 'tool'
),

merged as (
    select
        lead_seq as seq,
        min(started_at) as started_at,
        max(duration_us) as duration_us,
        arg_min(trace_id, place) as trace_id,
        arg_min(span_id, place) as span_id,
        min(record_id) filter (where place = 1) as record_id,
        arg_min(spec_id, spec_rank * 1000000 + place) as spec_id,
        arg_min(agent, agent_rank * 1000000 + place) as agent,
        arg_min(conversation_id, place) as conversation_id,
        arg_min(thread_id, place) as thread_id,
        arg_min(tool_name, place) as tool_name,
        arg_min(tool_call_id, place) as tool_call_id,
        bool_or(is_failed) as is_failed,
        arg_min(error_type, place) as error_type,
        arg_min(arguments_hash, place) as arguments_hash,
        arg_min(arguments_size, place) as arguments_size,
        arg_min(result_size, place) as result_size,
        arg_min(result_tokens, place) as result_tokens,
        max(original_tokens) as original_tokens,
        arg_min(overhead_tokens, place) as overhead_tokens,
        min(hazard) as hazard,
        arg_min(mcp_server, place) as mcp_server,
        min(mcp_method) as mcp_method,
        arg_min(mcp_protocol_version, place) as mcp_protocol_version,
        arg_min(mcp_session_id, place) as mcp_session_id
    from reports
    where not is_alone
    group by lead_seq
    union all by name
    select * from reports where is_alone
)

select
    seq,
    started_at,
    cast(floor(duration_us / 1000) as bigint) as duration_ms,
    trace_id,
    span_id,
    record_id,
    spec_id,
    agent,
    conversation_id,
    thread_id,
    tool_name as tool,
    tool_call_id,
    case when is_failed then coalesce(error_type, 'error') end as error_type,
    arguments_hash,
    arguments_size,
    result_size,
    result_tokens,
    original_tokens,
    overhead_tokens,
    hazard,
    mcp_server,
    case when coalesce(mcp_method, mcp_server) is not null then 'tools/call' end as mcp_method,
    mcp_protocol_version,
    mcp_session_id
from merged
