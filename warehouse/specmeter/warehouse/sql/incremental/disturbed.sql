-- One row a conversation or thread whose records the new marks may reattribute.
with recursive

news as (
    select *
    from marks
    where record_id not in (
        select record_id
        from stored_marks
        where conversation_id in (select conversation_id from marks)
    )
),

known as (
    select * from stored_marks
    union all
    select * from news
),

-- A hook repeats the context at every prompt, which changes nothing.
repeats as (
    select seq
    from known
    where
        role = 'context' and thread_id is null
        and conversation_id in (select conversation_id from news)
    qualify
        hash(user_name, repository, branch, worktree, repository_spec_id)
        = lag(hash(user_name, repository, branch, worktree, repository_spec_id))
            over (partition by conversation_id order by noted_at, record_id)
),

disturbed (name) as (
    select case when role = 'thread' then thread_id else conversation_id end
    from news
    where seq not in (select seq from repeats)
    union
    select coalesce(known.spawned_thread_id, known.thread_id)
    from known
    inner join disturbed on known.conversation_id = disturbed.name
)

select hash(name) as name
from disturbed
where name is not null
