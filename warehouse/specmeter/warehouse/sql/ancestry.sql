-- One row a span that has children: what it hands down to them. `ancestry_step`
-- fills the gaps from the spans above. In a `_seq` column, -1 ends the search.
select
    staged.seq,
    parents.parent_seq as next_seq,
    staged.spec_id,
    staged.resource_spec_id,
    staged.phase,
    coalesce(staged.child_agent, staged.agent, staged.agent_in_name) as agent,
    case when staged.agent_version is not null then coalesce(staged.agent, '') end
        as versioned_agent,
    staged.agent_version,
    staged.conversation_id,
    staged.user_name,
    staged.user_id,
    staged.repository,
    staged.branch,
    staged.model,
    case when staged.is_summary then staged.seq end as summary_seq,
    -- A call made inside a tool is no repeat of the call that asked for the tool.
    case
        when staged.kind = 'tool' then -1
        when staged.has_usage and not staged.is_summary then staged.seq
    end as wrapper_seq,
    case
        when staged.kind = 'tool' then -1
        when staged.kind = 'call' and not staged.has_usage then staged.seq
    end as empty_wrapper_seq,
    case
        when staged.kind = 'tool' then staged.seq
        when staged.kind = 'call' or staged.role = 'agent' then -1
    end as tool_seq
from staged
left join parents on staged.seq = parents.seq
where staged.seq in (select parent_seq from parents)
