-- One row a tool call: each field from the best report that has it.
select
    ranked.lead_seq as seq,
    min(staged.started_at) as started_at,
    cast(floor(max(epoch_us(staged.ended_at) - epoch_us(staged.started_at)) / 1000) as bigint)
        as duration_ms,
    arg_min(staged.trace_id, ranked.place) as trace_id,
    arg_min(staged.span_id, ranked.place) as span_id,
    min(staged.record_id) filter (where ranked.place = 1) as record_id,
    arg_min(attributed.spec_id, attributed.spec_rank * 1000000 + ranked.place) as spec_id,
    arg_min(attributed.agent, attributed.agent_rank * 1000000 + ranked.place) as agent,
    arg_min(attributed.conversation_id, ranked.place) as conversation_id,
    arg_min(attributed.thread_id, ranked.place) as thread_id,
    arg_min(staged.tool_name, ranked.place) as tool,
    arg_min(staged.tool_call_id, ranked.place) as tool_call_id,
    case
        when bool_or(staged.is_failed)
            then coalesce(arg_min(staged.error_type, ranked.place), 'error')
    end as error_type,
    arg_min(staged.arguments_hash, ranked.place) as arguments_hash,
    arg_min(staged.arguments_size, ranked.place) as arguments_size,
    arg_min(staged.result_size, ranked.place) as result_size,
    arg_min(staged.result_tokens, ranked.place) as result_tokens,
    max(staged.original_tokens) as original_tokens,
    arg_min(staged.overhead_tokens, ranked.place) as overhead_tokens,
    min(staged.hazard) as hazard,
    arg_min(staged.mcp_server, ranked.place) as mcp_server,
    case
        when count(coalesce(staged.mcp_method, staged.mcp_server)) > 0 then 'tools/call'
    end as mcp_method,
    arg_min(staged.mcp_protocol_version, ranked.place) as mcp_protocol_version,
    arg_min(staged.mcp_session_id, ranked.place) as mcp_session_id
from staged
inner join ranked on staged.seq = ranked.seq
inner join attributed on staged.seq = attributed.seq
where staged.kind = 'tool'
group by ranked.lead_seq
