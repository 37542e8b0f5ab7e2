-- `ancestry`, seeing twice as far up. It is repeated until no `next_seq` is
-- left, so a trace of any depth takes a few steps.
select
    below.seq,
    above.next_seq,
    coalesce(below.spec_id, above.spec_id) as spec_id,
    coalesce(below.resource_spec_id, above.resource_spec_id) as resource_spec_id,
    coalesce(below.phase, above.phase) as phase,
    coalesce(below.agent, above.agent) as agent,
    coalesce(below.versioned_agent, above.versioned_agent) as versioned_agent,
    coalesce(below.agent_version, above.agent_version) as agent_version,
    coalesce(below.conversation_id, above.conversation_id) as conversation_id,
    coalesce(below.user_name, above.user_name) as user_name,
    coalesce(below.user_id, above.user_id) as user_id,
    coalesce(below.repository, above.repository) as repository,
    coalesce(below.branch, above.branch) as branch,
    coalesce(below.model, above.model) as model,
    coalesce(below.summary_seq, above.summary_seq) as summary_seq,
    coalesce(below.wrapper_seq, above.wrapper_seq) as wrapper_seq,
    coalesce(below.empty_wrapper_seq, above.empty_wrapper_seq) as empty_wrapper_seq,
    coalesce(below.tool_seq, above.tool_seq) as tool_seq
from ancestry as below
left join ancestry as above on below.next_seq = above.seq
