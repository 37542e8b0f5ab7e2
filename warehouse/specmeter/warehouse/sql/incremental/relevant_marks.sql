-- The stored marks of the staged conversations and of those that spawned them,
-- as far up as `attributed` looks.
with

parentage as (
    select conversation_id, coalesce(spawned_thread_id, thread_id) as child from stored_marks
    union
    select conversation_id, coalesce(spawned_thread_id, thread_id) as child from marks
),

children as (select distinct conversation_id from staged),

parents as (select conversation_id from parentage where child in (from children)),

grandparents as (select conversation_id from parentage where child in (from parents)),

family as (
    from children
    union
    from parents
    union
    from grandparents
    union
    select conversation_id from parentage where child in (from grandparents)
)

select *
from stored_marks
where
    conversation_id in (from family)
    and seq not in (select seq from marks)
