-- One row a record that arrived before.
with

identities as (
    select
        seq,
        trace_id,
        coalesce(record_id, span_id) as id,
        case when record_id is null then started_at end as started_at
    from staged
)

select seq
from identities
where id in (select id from identities group by id having count(*) > 1)
qualify row_number() over (partition by trace_id, id, started_at order by seq) > 1
