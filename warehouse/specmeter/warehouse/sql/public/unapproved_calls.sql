select
    tool_use_id,
    started_at,
    spec_id,
    agent,
    conversation_id,
    mcp_server,
    tool,
    hazard,
    error_type
from (from tool_calls where hazard is not null) as used
anti join (
    -- A call that was blocked did no harm.
    from guardrail_decisions
    where gate = 'permission' and (decider = 'person' or decision = 'block')
) as decided
    on coalesce(used.conversation_id, used.trace_id)
    = coalesce(decided.conversation_id, decided.trace_id)
    and case
        when used.tool_call_id = decided.tool_call_id then true
        -- A script asks for each of its commands while it runs.
        when used.tool is distinct from decided.tool then used.tool = 'exec'
            and epoch_ms(decided.decided_at) - epoch_ms(used.started_at)
            between 0 and used.duration_ms
        when used.tool_call_id is null or decided.tool_call_id is null
            then epoch_ms(decided.decided_at) - epoch_ms(used.started_at)
            between -60000 and greatest(used.duration_ms, 0)
    end
