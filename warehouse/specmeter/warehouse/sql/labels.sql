-- One row a record about which there is more to say than it said itself: it
-- got a SPEC or agent from elsewhere, joined another report, or was set aside.
with

labelled as (
    select
        staged.seq,
        attributed.spec_id,
        attributed.agent,
        attributed.spec_id is distinct from coalesce(staged.spec_id, staged.resource_spec_id)
        or attributed.agent is distinct from staged.agent as is_relabelled,
        nullif(ranked.lead_seq - staged.seq, 0) as lead_offset,
        case
            when staged.seq in (select seq from totals where value is null)
                then 'a token total is negative, too large or not a number'
            else staged.problem
        end as problem
    from staged
    inner join attributed on staged.seq = attributed.seq
    left join ranked on staged.seq = ranked.seq
)

select
    seq,
    spec_id,
    agent,
    lead_offset,
    problem
from labelled
where is_relabelled or lead_offset is not null or problem is not null
