-- One row a point of a token metric. Its `pool` names the calls that it adds
-- up: a coding agent's conversation, a process, or failing both a service.
select
    staged.seq,
    staged.scope,
    staged.name as metric,
    coalesce(staged.token_type, '') as token_type,
    staged.overstates_totals,
    staged.stream_id,
    -- A fork's series continues its parent's, and they share a start time.
    case
        when metrics.is_inherited then concat_ws(
            ' ', epoch_us(staged.started_at), staged.user_name, staged.model, staged.token_type
        )
    end as lineage,
    staged.temporality = 2 as is_cumulative,
    staged.started_at,
    staged.ended_at,
    case when staged.value between 0 and 1e15 then cast(round(staged.value) as bigint) end as value,
    try_cast(staged.sample_count as bigint) as sample_count,
    case
        when staged.product is not null and attributed.conversation_id is not null
            then 'conversation ' || attributed.conversation_id
        when staged.instance is not null then 'instance ' || staged.instance
        else 'service ' || coalesce(staged.service, '')
    end as pool,
    attributed.spec_id,
    attributed.spec_rank,
    attributed.agent,
    attributed.agent_rank,
    attributed.agent_version,
    attributed.phase,
    attributed.conversation_id,
    coalesce(attributed.user_name, attributed.user_id) as user_name,
    attributed.repository,
    attributed.branch,
    staged.service,
    coalesce(staged.provider, '') as sent_provider,
    coalesce(staged.model, '') as sent_model,
    staged.served_tier,
    staged.speed
from staged
inner join attributed on staged.seq = attributed.seq
inner join (select distinct metric, token_type, is_inherited from token_types) as metrics
    on staged.name = metrics.metric and coalesce(staged.token_type, '') = metrics.token_type
where staged.signal = 'metric' and staged.temporality in (1, 2) and staged.value is not null
