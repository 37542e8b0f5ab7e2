-- The stored marks of the staged conversations and of those that spawned them.
with recursive

parentage as (
    select conversation_id, coalesce(spawned_thread_id, thread_id) as child from stored_marks
    union
    select conversation_id, coalesce(spawned_thread_id, thread_id) as child from marks
),

family (conversation_id) as (
    select distinct conversation_id from staged
    union
    select parentage.conversation_id
    from parentage
    inner join family on parentage.child = family.conversation_id
)

select *
from stored_marks
where
    conversation_id in (select conversation_id from family)
    and seq not in (select seq from marks)
