-- One row a report that is part of a model call or tool call. All the reports
-- of one call share a `call_key`.
--
-- A report without an id is matched by its fingerprint, the nth of one source
-- to the nth of another, so calls that happen to look alike stay apart.
with

sought as (
    select fingerprint from staged where own_id is null
    union
    select next_fingerprint from staged where own_id is null
),

alike as (
    select seq, fingerprint, next_fingerprint
    from staged
    where
        fingerprint in (select fingerprint from sought)
        or next_fingerprint in (select fingerprint from sought)
),

fingerprinted as (
    select
        seq,
        case
            when next_fingerprint in (select fingerprint from sought)
                and next_fingerprint in (select fingerprint from alike) then next_fingerprint
            else fingerprint
        end as fingerprint
    from alike
),

reports as (
    select
        identified.call_key,
        identified.has_id,
        identified.source,
        fingerprinted.fingerprint,
        staged.product,
        staged.request_id,
        staged.started_at,
        staged.ended_at,
        staged.signal,
        -- One transcript can be imported twice with other details, such as the user.
        case when staged.is_transcript and staged.kind = 'call' and not identified.has_id
            then coalesce(staged.thread_id, '')
            else identified.call_key
        end as tiebreak,
        staged.all_output - coalesce(staged.reasoning_tokens, 0) as visible_output,
        case when staged.matches_by_counts then attributed.conversation_id end as conversation_id
    from staged
    inner join fingerprinted on staged.seq = fingerprinted.seq
    inner join identified on staged.seq = identified.seq
    inner join attributed on staged.seq = attributed.seq
),

candidates as (
    select
        fingerprint,
        call_key,
        bool_or(has_id) as has_id,
        min(source) as source,
        min(tiebreak) as tiebreak,
        min(product) as product,
        min(request_id) as request_id,
        min(started_at) as started_at,
        -- An event is logged a moment after the call ends.
        max(case when signal = 'event' then ended_at + interval 250 millisecond else ended_at end)
            as ended_at,
        max(visible_output) as visible_output,
        coalesce(min(conversation_id), min(min(conversation_id)) over (partition by fingerprint))
            as conversation_id,
        max(signal) = 'event' as is_event
    from reports
    group by fingerprint, call_key
),

numbered as (
    select
        *,
        dense_rank() over (
            partition by fingerprint, conversation_id, case when not has_id then source end
            order by visible_output, started_at, tiebreak
        ) as nth
    from candidates
),

anchored as (
    select
        *,
        first_value(call_key) over twins as anchor_key,
        first_value(source) over twins as anchor_source,
        first_value(request_id) over twins as anchor_request_id,
        first_value(started_at) over twins as anchor_started_at,
        first_value(ended_at) over twins as anchor_ended_at
    from numbered
    window twins as (
        partition by fingerprint, conversation_id, nth order by has_id desc, source, call_key
    )
),

adopted as (
    select
        call_key,
        min(anchor_key) as anchor_key
    from anchored
    where
        not has_id
        and coalesce(request_id = anchor_request_id, true)
        and (
            product is not null
            or (
                source <> anchor_source
                and case
                    when is_event then started_at - interval 250 millisecond else started_at
                end < anchor_ended_at
                and ended_at > anchor_started_at
            )
        )
    group by call_key
),

keyed as (
    select
        identified.seq,
        coalesce(adopted.anchor_key, identified.call_key) as call_key
    from identified
    left join adopted on identified.call_key = adopted.call_key
),

-- An echo's partner may be an echo too, up to four layers deep.
followed as (
    select
        echoes.seq,
        coalesce(outermost.partner_seq, outer_echo.partner_seq, echoes.partner_seq) as partner_seq
    from echoes
    left join echoes as outer_echo on echoes.partner_seq = outer_echo.seq
    left join echoes as outermost on outer_echo.partner_seq = outermost.seq
)

select seq, call_key, false as is_echo from keyed
union all
select followed.seq, keyed.call_key, true as is_echo
from followed
inner join keyed on followed.partner_seq = keyed.seq
