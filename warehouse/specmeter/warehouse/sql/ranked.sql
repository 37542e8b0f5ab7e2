-- `matched`, with each report's place among those of its call, best first.
-- The order never depends on arrival. The first report is the call's lead.
with

shared as (
    select
        matched.seq,
        row_number() over best_first as place,
        first_value(matched.seq) over best_first as lead_seq,
        -- Counts of parts are taken only from reports that agree on the whole.
        staged.has_usage
        and coalesce(staged.all_input = first_value(staged.all_input) over best_first, true)
            as agrees
    from matched
    inner join staged on matched.seq = staged.seq
    where matched.call_key in (select call_key from matched group by call_key having count(*) > 1)
    window best_first as (
        partition by matched.call_key
        order by
            staged.kind = 'tool' and matched.is_echo,
            staged.has_usage desc,
            staged.is_copy,
            staged.is_summary,
            staged.emitter_rank desc,
            staged.all_input desc nulls last,
            -- A lower count was taken before the stream ended.
            staged.all_output desc nulls last,
            -- A call's span knows its time best; a tool's event knows its name best.
            (staged.kind = 'call') = (staged.signal = 'span') desc,
            staged.started_at,
            staged.record_id,
            staged.span_id
    )
)

select
    matched.seq,
    matched.call_key,
    shared.seq is null as is_alone,
    coalesce(shared.place, 1) as place,
    coalesce(shared.lead_seq, matched.seq) as lead_seq,
    coalesce(shared.agrees, true) as agrees
from matched
left join shared on matched.seq = shared.seq
