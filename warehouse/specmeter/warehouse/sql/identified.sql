-- One row a report that is not an echo. Reports that ids tie together share a
-- `call_key`; a report without an id has one to itself.
with

lent_ids as (
    select
        echoes.partner_seq as seq,
        min(staged.own_id) as own_id
    from echoes
    inner join staged on echoes.seq = staged.seq
    where staged.kind = 'call' and staged.own_id is not null and echoes.partner_seq is not null
    group by echoes.partner_seq
),

reports as (
    select
        staged.seq,
        staged.signal,
        staged.role,
        staged.product,
        staged.is_copy,
        -- One source reports a call once.
        staged.scope || case
            when staged.signal = 'event' then ' ' || staged.name
            when staged.role = 'repeat' then ' repeat'
            else ''
        end as source,
        coalesce(staged.own_id, lent_ids.own_id) as own_id,
        staged.request_id,
        staged.record_id,
        staged.trace_id,
        staged.span_id,
        staged.conversation_id,
        staged.started_at,
        case when staged.product is null and staged.role <> 'repeat' then staged.started_at end
            as live_at,
        staged.all_input,
        staged.all_output
    from staged
    left join lent_ids on staged.seq = lent_ids.seq
    where staged.kind is not null and staged.seq not in (select seq from echoes)
),

responses as (
    select
        request_id,
        min(own_id) as own_id
    from reports
    where
        own_id is not null
        and request_id in (select request_id from reports where own_id is null)
    group by request_id
    having min(own_id) = max(own_id)
),

named as not materialized (
    select
        reports.*,
        coalesce(reports.own_id, responses.own_id) is not null as has_id,
        coalesce(reports.own_id, responses.own_id, reports.request_id) as id
    from reports
    left join responses on reports.request_id = responses.request_id
),

-- A gateway may give many calls one id. The signs: one source uses the id
-- twice, or its reports agree on neither count, or they are hours apart.
uses as (
    select
        id,
        count(*) as reports,
        min(live_at) as live_at,
        min(all_input) as all_input,
        min(all_output) as all_output
    from named
    where id in (select id from named group by id having count(*) > 1)
    group by id, source
),

doubtful as (
    select
        *,
        case
            when live_at > lag(live_at) over (partition by id order by live_at, seq) + interval 1 hour
                then live_at
        end as resumed_at,
        -- A transcript's counts can grow while the call is being written down.
        coalesce(
            case
                when product is not null and signal = 'event'
                    then max(all_input) over (partition by id, source, conversation_id, started_at)
            end,
            all_input,
            min(all_input) over (partition by id)
        ) as size
    from named
    where id in (
        select id
        from uses
        group by id
        having
            max(reports) > 1
            or max(live_at) > min(live_at) + interval 1 hour
            or (min(all_input) < max(all_input) and min(all_output) < max(all_output))
    )
),

dated as (
    select
        *,
        concat_ws('@', size, epoch_us(case
            when live_at is not null then max(resumed_at) over (partition by id order by live_at)
        end)) as variant
    from doubtful
),

-- Each span is a call. Events repeat: a fork copies them, a stream logs twice.
compared as (
    select
        *,
        case
            when lag(seq) over alike is null then 1
            when role = 'repeat' or is_copy then 0
            when signal = 'span' then 1
            when own_id is not null and request_id = lag(request_id) over alike then 0
            when product is null and all_output <> lag(all_output) over alike then 1
            when started_at = lag(started_at) over alike then 0
            when conversation_id <> lag(conversation_id) over alike then 1
            when started_at > lag(started_at) over alike + interval 5 second then 1
            else 0
        end as is_new_call
    from dated
    window alike as (
        partition by id, variant, source order by is_copy, started_at, all_output, record_id, span_id
    )
),

numbered as (
    select
        seq,
        id,
        concat_ws('.', variant, sum(is_new_call) over (
            partition by id, variant, source
            order by is_copy, started_at, all_output, record_id, span_id
        )) as suffix
    from compared
),

reused as (
    select
        seq,
        suffix
    from numbered
    where id in (select id from numbered group by id having min(suffix) < max(suffix))
)

select
    named.seq,
    named.source,
    named.has_id,
    coalesce(
        named.id || coalesce('#' || reused.suffix, ''),
        lower(hex(named.record_id)),
        md5(hex(named.trace_id) || hex(named.span_id) || cast(epoch_us(named.started_at) as varchar))
    ) as call_key
from named
left join reused on named.seq = reused.seq
