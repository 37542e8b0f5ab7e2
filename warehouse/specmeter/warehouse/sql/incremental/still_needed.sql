-- The records that tell whose work a record from `$edge` on is: the marks of its
-- conversation, and the spans above it.
with recursive

kept as (
    select trace_id, case when signal = 'span' then parent_span_id else span_id end as parent_id
    from stored_records
    where ended_at >= $edge
),

earlier as (
    select seq, trace_id, span_id, parent_span_id
    from stored_records
    where ended_at < $edge and signal = 'span' and trace_id in (select trace_id from kept)
),

above as (
    select * from earlier where (trace_id, span_id) in (select (trace_id, parent_id) from kept)
    union
    select earlier.*
    from earlier
    inner join above on earlier.trace_id = above.trace_id and earlier.span_id = above.parent_span_id
)

select seq from above
union all
select seq
from stored_marks
where conversation_id in (select conversation_id from stored_calls where started_at >= $edge)
