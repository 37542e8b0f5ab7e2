-- One row a record: whose work it is. The lower a rank, the better the source.
with

-- Codex gives each subagent a conversation of its own.
spawned as (
    select
        thread_id,
        min(conversation_id) as parent_id,
        min(agent) as agent
    from threads
    group by thread_id
),

roots as (
    select
        child.thread_id,
        child.agent,
        coalesce(grandparent.parent_id, parent.parent_id, child.parent_id) as conversation_id
    from spawned as child
    left join spawned as parent on child.parent_id = parent.thread_id
    left join spawned as grandparent on parent.parent_id = grandparent.thread_id
),

-- A conversation's first known context also covers what came before it.
contexts as (
    select
        conversation_id,
        user_name,
        repository,
        branch,
        worktree,
        repository_spec_id,
        case when lag(noted_at) over conversation is not null then noted_at end as since,
        lead(noted_at) over conversation as replaced_at
    from marks
    where role = 'context' and thread_id is null
    window conversation as (partition by conversation_id order by noted_at, record_id)
),

prompts as (
    select
        conversation_id,
        prompt_spec_id,
        phase,
        noted_at as since,
        lead(noted_at) over (partition by conversation_id order by noted_at, record_id)
            as replaced_at
    from marks
    where prompt_spec_id is not null and thread_id is null
),

inherited as (
    select
        staged.seq,
        staged.noted_at,
        staged.product,
        staged.is_copy,
        staged.spec_id,
        above.spec_id as ancestor_spec_id,
        coalesce(staged.resource_spec_id, above.resource_spec_id) as resource_spec_id,
        staged.repository_spec_id,
        coalesce(staged.phase, above.phase) as phase,
        -- Claude Code copies the resource's attributes onto every record.
        coalesce(nullif(staged.agent, coalesce(staged.resource_agent, '')), staged.agent_in_name)
            as agent,
        above.agent as ancestor_agent,
        staged.resource_agent,
        staged.agent_version,
        above.versioned_agent,
        above.agent_version as ancestor_agent_version,
        coalesce(staged.conversation_id, above.conversation_id) as conversation_id,
        staged.thread_id,
        coalesce(staged.user_name, above.user_name) as user_name,
        coalesce(staged.user_id, above.user_id) as user_id,
        coalesce(staged.repository, above.repository) as repository,
        coalesce(staged.branch, above.branch) as branch,
        staged.worktree,
        above.model as ancestor_model,
        above.summary_seq,
        above.wrapper_seq,
        above.empty_wrapper_seq,
        above.tool_seq
    from staged
    left join parents on staged.seq = parents.seq
    left join ancestry as above on parents.parent_seq = above.seq
),

threaded as (
    select
        inherited.*,
        coalesce(roots.conversation_id, inherited.conversation_id) as top_conversation_id,
        coalesce(inherited.thread_id, roots.thread_id) as subagent_id,
        coalesce(
            case
                when inherited.product is null or inherited.agent not in ('custom', 'subagent')
                    then inherited.agent
            end,
            threads.agent,
            roots.agent,
            case
                when inherited.product is null or inherited.thread_id is not null
                    then nullif(inherited.ancestor_agent, 'custom')
            end
        ) as named_agent
    from inherited
    left join threads
        on inherited.conversation_id = threads.conversation_id
        and inherited.thread_id = threads.thread_id
    left join roots on inherited.conversation_id = roots.thread_id
),

situated as (
    select
        threaded.*,
        coalesce(threaded.user_name, contexts.user_name) as known_user_name,
        coalesce(threaded.repository, contexts.repository) as known_repository,
        coalesce(threaded.worktree, contexts.worktree) as known_worktree,
        coalesce(threaded.phase, prompts.phase) as known_phase,
        prompts.prompt_spec_id as prompted,
        contexts.branch as context_branch,
        contexts.repository_spec_id as context_spec_id,
        -- A transcript's branch lags behind a switch, so the context comes first,
        -- except for a fork's copies and for a subagent in a worktree of its own.
        contexts.branch is null
        or threaded.is_copy
        or (threaded.subagent_id is not null and threaded.worktree is not null)
        or coalesce(threaded.branch = contexts.branch, false) as has_own_branch
    from threaded
    left join contexts
        on threaded.top_conversation_id = contexts.conversation_id
        and (threaded.noted_at >= contexts.since or contexts.since is null)
        and (threaded.noted_at < contexts.replaced_at or contexts.replaced_at is null)
    left join prompts
        on threaded.top_conversation_id = prompts.conversation_id
        and threaded.noted_at >= prompts.since
        and (threaded.noted_at < prompts.replaced_at or prompts.replaced_at is null)
),

searched as (
    select
        *,
        coalesce(case when has_own_branch then branch end, context_branch) as known_branch,
        case
            when has_own_branch then coalesce(
                nullif(regexp_extract(branch, $spec_pattern, 1), ''), repository_spec_id
            )
        end as branch_spec_id,
        coalesce(nullif(regexp_extract(context_branch, $spec_pattern, 1), ''), context_spec_id)
            as context_branch_spec_id,
        nullif(regexp_extract(known_worktree, $spec_pattern, 1), '') as worktree_spec_id,
        nullif(regexp_extract(prompted, $spec_pattern, 1), '') as prompt_spec_id
    from situated
),

-- The latest assignment that covers a record wins.
assigned as (
    select
        searched.seq,
        arg_max(assignments.spec_id, assignments.assigned_at) as spec_id
    from searched
    inner join assignments
        on assignments.undone_at is null
        and (
            assignments.conversation_id is null
            or assignments.conversation_id = searched.top_conversation_id
        )
        and (assignments.branch is null or assignments.branch = searched.known_branch)
        and (assignments.repository is null or assignments.repository = searched.known_repository)
        and (
            assignments.user_name is null
            or assignments.user_name = coalesce(searched.known_user_name, searched.user_id)
        )
        and (assignments.since is null or searched.noted_at >= assignments.since)
        and (assignments.until is null or searched.noted_at < assignments.until)
    group by searched.seq
)

select
    searched.seq,
    coalesce(
        assigned.spec_id, searched.spec_id, ancestor_spec_id, resource_spec_id, branch_spec_id,
        context_branch_spec_id, worktree_spec_id, prompt_spec_id
    ) as spec_id,
    case
        when assigned.spec_id is not null then 1
        when searched.spec_id is not null then 2
        when ancestor_spec_id is not null then 3
        when resource_spec_id is not null then 4
        when branch_spec_id is not null then 5
        when context_branch_spec_id is not null then 6
        when worktree_spec_id is not null then 7
        when prompt_spec_id is not null then 8
    end as spec_rank,
    -- Claude Code says `custom` for an agent whose name it withholds.
    coalesce(
        named_agent,
        agent,
        case when product is not null and subagent_id is not null then 'subagent' end,
        resource_agent,
        case when product is not null then 'main' end
    ) as agent,
    case
        when named_agent is not null then 1
        when agent is not null or subagent_id is not null then 2
        else 3
    end as agent_rank,
    coalesce(
        agent_version,
        case when versioned_agent in ('', named_agent) then ancestor_agent_version end
    ) as agent_version,
    known_phase as phase,
    top_conversation_id as conversation_id,
    subagent_id as thread_id,
    known_user_name as user_name,
    user_id,
    known_repository as repository,
    known_branch as branch,
    case when product is not null then ancestor_model end as ancestor_model,
    summary_seq,
    wrapper_seq,
    empty_wrapper_seq,
    tool_seq
from searched
left join assigned on searched.seq = assigned.seq
