-- One row a record whose parent span has arrived. An event's parent is the
-- span that it was logged under.
with

-- Processes that seed their random numbers alike make the same span ids.
spans as (
    select
        trace_id,
        span_id,
        arg_min(seq, started_at) as seq
    from staged
    where signal = 'span'
    group by trace_id, span_id
)

select
    staged.seq,
    spans.seq as parent_seq
from staged
inner join spans on staged.trace_id = spans.trace_id and staged.parent_id = spans.span_id
where staged.seq <> spans.seq
