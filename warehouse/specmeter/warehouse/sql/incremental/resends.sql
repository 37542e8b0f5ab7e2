-- One row a record that arrived before.
with

identities as (
    select
        seq,
        trace_id,
        coalesce(record_id, span_id) as id,
        case when record_id is null then started_at else timestamp 'epoch' end as started_at
    from staged
),

repeated as (
    select list(seq order by seq) as seqs
    from identities
    where id in (select id from identities group by id having count(*) > 1)
    group by trace_id, id, started_at
)

select unnest(seqs[2:]) as seq
from repeated
