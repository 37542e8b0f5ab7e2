select
    min(started_at) as started_at,
    max(spec_id) as spec_id,
    max(agent) as agent,
    max(conversation_id) as conversation_id,
    max(mcp_server) as mcp_server,
    mcp_method,
    max(mcp_protocol_version) as mcp_protocol_version,
    min(error_type) as error_type,
    max(tools_hash) as tools_hash,
    max(tools_sorted_hash) as tools_sorted_hash
from stored_notes()
where note = 'request'
group by trace_id, id, mcp_method
union all by name
select
    started_at,
    spec_id,
    agent,
    conversation_id,
    mcp_server,
    mcp_method,
    mcp_protocol_version,
    error_type
from stored_tool_calls()
where mcp_method is not null
