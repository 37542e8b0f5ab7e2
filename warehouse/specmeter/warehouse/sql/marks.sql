-- One row an event that tells something about the rest of its conversation:
-- the branch, a SPEC named in a prompt, or a subagent.
select
    seq,
    record_id,
    role,
    purpose,
    is_failed,
    noted_at,
    conversation_id,
    thread_id,
    agent,
    spawned_agent,
    spawned_thread_id,
    user_name,
    repository,
    branch,
    worktree,
    repository_spec_id,
    prompt_spec_id,
    phase
from staged
where is_mark
