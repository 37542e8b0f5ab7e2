select
    min(started_at) as decided_at,
    max(spec_id) as spec_id,
    max(agent) as agent,
    conversation_id,
    lower(hex(max(trace_id))) as trace_id,
    name as guardrail,
    -- A coding agent's decisions are all about permission to use a tool.
    coalesce(max(gate), 'permission') as gate,
    coalesce(max(owasp_class), if(max(gate) is null, 'LLM06', null)) as owasp_class,
    verdict as decision,
    min(decider) as decider,
    min(tool) as tool,
    tool_call_id
from stored_notes()
where note = 'decision'
-- Telemetry and a transcript may both report the decision about one tool call.
group by
    conversation_id,
    if(conversation_id is null, trace_id, null),
    name,
    verdict,
    tool_call_id,
    if(tool_call_id is null, id, null)
