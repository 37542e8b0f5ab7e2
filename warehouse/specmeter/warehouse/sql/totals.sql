-- One row a point of a token metric. Its `pool` names the calls that it adds
-- up: a coding agent's conversation, a process, or failing both a service.
with

points as (
    select
        staged.*,
        metrics.is_inherited
    from staged
    inner join (select distinct metric, token_type, is_inherited from token_types) as metrics
        on staged.name = metrics.metric and coalesce(staged.token_type, '') = metrics.token_type
    where staged.signal = 'metric' and staged.temporality in (1, 2) and staged.value is not null
)

select
    points.seq,
    points.scope,
    points.name as metric,
    coalesce(points.token_type, '') as token_type,
    points.overstates_totals,
    points.stream_id,
    -- A fork's series continues its parent's, and they share a start time.
    case
        when points.is_inherited then concat_ws(
            ' ', epoch_us(points.started_at), points.user_name, points.model, points.token_type
        )
    end as lineage,
    points.temporality = 2 as is_cumulative,
    points.started_at,
    points.ended_at,
    case when points.value between 0 and 1e15 then cast(round(points.value) as bigint) end as value,
    try_cast(points.sample_count as bigint) as sample_count,
    case
        when points.product is not null and attributed.conversation_id is not null
            then 'conversation ' || attributed.conversation_id
        when points.instance is not null then 'instance ' || points.instance
        else 'service ' || coalesce(points.service, '')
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
    points.service,
    coalesce(points.provider, '') as sent_provider,
    coalesce(points.model, '') as sent_model,
    points.served_tier,
    points.speed
from attributed
inner join points on attributed.seq = points.seq
