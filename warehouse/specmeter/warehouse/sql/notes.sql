-- One row a record that is no call and tells of another layer: an evaluation,
-- a guardrail's decision, an MCP request, or the servers that an agent loaded.
with

noted as (
    select
        *,
        case
            when evaluation_name is not null then 'evaluation'
            -- Nearly every tool call of a coding agent is let through by a standing rule.
            when decision is not null
                and (product is null or decision <> 'allow' or decider = 'person') then 'decision'
            when mcp_method <> 'tools/call' and mcp_method not like 'notifications/%'
                and signal = 'span' then 'request'
            when loaded_servers is not null and kind is null then 'servers'
            -- A script's call of a tool is no tool call of the model's, but it uses the server.
            when mcp_server is not null and role = 'none' and signal = 'event' then 'use'
        end as note
    from staged
    where note is not null and signal in ('span', 'event')
)

select
    noted.seq,
    noted.note,
    noted.started_at,
    attributed.spec_id,
    attributed.agent,
    attributed.conversation_id,
    noted.trace_id,
    -- A server's span is the child of the client's span for the same request.
    coalesce(
        noted.record_id,
        if(note = 'request' and noted.span_kind = 2, noted.parent_id, null),
        noted.span_id
    ) as id,
    coalesce(noted.evaluation_name, noted.guardrail, noted.product) as name,
    lower(coalesce(noted.evaluation_label, noted.decision)) as verdict,
    -- Engines differ on what else they take for a number.
    case
        when regexp_matches(noted.evaluation_score, '^[-+. 0-9eE]+$')
            then try_cast(noted.evaluation_score as double)
    end as score,
    noted.judged_id,
    noted.gate,
    noted.owasp_class,
    noted.decider,
    noted.tool_name as tool,
    noted.tool_call_id,
    noted.mcp_server,
    noted.mcp_method,
    noted.mcp_protocol_version,
    if(noted.is_failed, coalesce(noted.error_type, 'error'), null) as error_type,
    noted.tools_hash,
    noted.tools_sorted_hash,
    noted.loaded_servers
from attributed
inner join noted on attributed.seq = noted.seq
