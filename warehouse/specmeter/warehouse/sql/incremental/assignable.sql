-- The records from which an assignment's reach can be followed: it covers none
-- but them and others of their traces. One of its terms is enough to tell.
with recursive

term as (
    select
        conversation_id,
        if(conversation_id is null, branch, null) as branch,
        if(coalesce(conversation_id, branch) is null, user_name, null) as user_name,
        if(coalesce(conversation_id, branch, user_name) is null, repository, null) as repository,
        coalesce(conversation_id, branch, user_name, repository) is null as is_by_time,
        since,
        until
    from assignments
    where assignment_id = $assignment_id
),

conversations (name) as (
    select conversation_id from term
    union
    select marks.conversation_id
    from stored_marks as marks
    cross join term
    where
        marks.branch = term.branch
        or marks.user_name = term.user_name
        or marks.repository = term.repository
    union
    select coalesce(spawned_thread_id, thread_id)
    from stored_marks
    inner join conversations on stored_marks.conversation_id = conversations.name
)

select records.seq
from stored_records as records
cross join term
where
    records.conversation_id in (from conversations)
    or records.branch = term.branch
    or term.user_name in (records.user_name, records.user_id)
    or records.repository = term.repository
    or (
        term.is_by_time
        and coalesce(records.ended_at >= term.since, true)
        and coalesce(least(records.started_at, records.ended_at) < term.until, true)
    )
