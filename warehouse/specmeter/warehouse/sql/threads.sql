-- One row a subagent of a coding agent: who started it, and its name if told.
with

-- Codex tells a subagent's role and its thread in two events that share only
-- their order.
spawn_requests as (
    select
        conversation_id,
        spawned_agent,
        row_number() over (partition by conversation_id order by noted_at, record_id) as nth
    from marks
    where purpose = 'spawn' and spawned_thread_id is null and not is_failed
),

spawns as (
    select
        conversation_id,
        spawned_thread_id,
        row_number() over (partition by conversation_id order by min(noted_at), spawned_thread_id)
            as nth
    from marks
    where role = 'spawn' and spawned_thread_id is not null
    group by conversation_id, spawned_thread_id
),

mentions as (
    select
        spawns.conversation_id,
        spawns.spawned_thread_id as thread_id,
        spawn_requests.spawned_agent as agent
    from spawns
    left join spawn_requests
        on spawns.conversation_id = spawn_requests.conversation_id
        and spawns.nth = spawn_requests.nth
    union all
    select
        conversation_id,
        coalesce(spawned_thread_id, thread_id) as thread_id,
        coalesce(spawned_agent, agent) as agent
    from marks
    where role = 'thread' or purpose = 'spawn'
)

select
    conversation_id,
    thread_id,
    min(case when agent not in ('custom', 'subagent') then agent end) as agent
from mentions
where thread_id <> conversation_id
group by conversation_id, thread_id
