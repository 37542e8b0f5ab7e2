-- One row an hour, SPEC, agent and model of usage known only as totals: what
-- a pool's metrics report beyond the calls that are itemised.
--
-- How much remains is settled over a pool's whole life, since a call and its
-- metric point can fall in different hours. Only then is it spread over the
-- cells in which totals exceed calls. A pruned remainder is final, and counts
-- like the calls; the cells of its time take no more.
with

-- Metrics and calls may spell one model differently.
families as (
    select
        sent_model,
        regexp_replace(
            regexp_replace(lower(sent_model), '^.*(/|anthropic\.)', ''),
            '([-@]\d{4}-?\d\d-?\d\d|-latest)?(-v\d+(:\d+)?)?(\[.*\])?$', ''
        ) as family
    from (
        select sent_model from increments
        union
        select sent_model from pooled_calls
        union
        select requested_model from pooled_calls
    ) as spelled
),

cells as (
    select
        pool,
        family,
        source,
        date_trunc('hour', ended_at) as hour,
        spec_id,
        agent,
        kind,
        sum(tokens) as tokens,
        sum(samples) as samples,
        min(spec_rank) as spec_rank,
        bool_or(agent_rank = 2) as is_unnamed,
        bool_or(overstates_totals) as overstates_totals
    from increments
    inner join families using (sent_model)
    group by pool, family, source, date_trunc('hour', ended_at), spec_id, agent, kind
),

lives as (
    select
        pool,
        min(case when started_at > timestamp '1971-01-01' then started_at else ended_at end)
            as started_at,
        max(ended_at) as ended_at
    from increments
    group by pool
),

-- A metric may name the model that was asked for, and a call the one that answered.
named_calls as (
    select
        pooled_calls.*,
        case
            when answered_total.pool is null and asked_total.pool is not null then asked.family
            else answered.family
        end as family
    from pooled_calls
    inner join families as answered on pooled_calls.sent_model = answered.sent_model
    left join families as asked on pooled_calls.requested_model = asked.sent_model
    left join (select distinct pool, family from cells) as answered_total
        on pooled_calls.pool = answered_total.pool and answered.family = answered_total.family
    left join (select distinct pool, family from cells) as asked_total
        on pooled_calls.pool = asked_total.pool and asked.family = asked_total.family
),

-- A service outlives its metrics, so only the calls around them count.
call_cells as (
    select
        named_calls.pool,
        named_calls.family,
        date_trunc('hour', named_calls.started_at) as hour,
        named_calls.spec_id,
        named_calls.agent,
        sum(case when named_calls.row_type = 'call' then 1 else named_calls.pruned_calls end)
        filter (where named_calls.uncached_input_tokens is not null) as calls,
        sum(named_calls.uncached_input_tokens) as uncached_input,
        sum(named_calls.cache_read_tokens) as cache_read,
        sum(named_calls.cache_write_tokens) as cache_write,
        sum(named_calls.cache_write_long_tokens) as cache_write_long,
        sum(named_calls.output_tokens) as outputs,
        sum(named_calls.reasoning_tokens) as reasoning,
        sum(named_calls.web_search_requests) as web_search
    from named_calls
    inner join lives on named_calls.pool = lives.pool
    where
        named_calls.pool not like 'service %'
        or named_calls.started_at
        between lives.started_at - interval 1 day and lives.ended_at + interval 1 hour
    group by
        named_calls.pool, named_calls.family, date_trunc('hour', named_calls.started_at),
        named_calls.spec_id, named_calls.agent
),

itemised_cells as (
    select
        pool,
        family,
        hour,
        spec_id,
        agent,
        kind,
        coalesce(case kind
            when 'input' then uncached_input + cache_read + cache_write
            when 'uncached_input' then uncached_input
            when 'cache_read' then cache_read
            when 'cache_write' then cache_write
            when 'cache_write_long' then cache_write_long
            when 'output' then outputs
            when 'reasoning' then reasoning
            when 'web_search' then web_search
        end, 0) as tokens
    from call_cells
    cross join (select distinct kind from token_types) as kinds
),

sources as (
    select
        pool,
        family,
        source,
        sum(case when kind not in ('cache_write_long', 'reasoning') then tokens end) as tokens,
        sum(samples) as samples,
        min(spec_rank) as spec_rank,
        count(distinct kind) as kinds,
        bool_or(overstates_totals) as overstates_totals
    from cells
    group by pool, family, source
),

-- Several metrics may describe the same usage; the fullest one stands for all.
-- A histogram with no more samples than there are calls has nothing to add.
ranked_sources as (
    select
        sources.pool,
        sources.family,
        sources.source,
        row_number() over (
            partition by sources.pool, sources.family
            order by sources.tokens desc, sources.spec_rank nulls last, sources.kinds desc, source
        ) as place
    from sources
    left join (select pool, family, sum(calls) as calls from call_cells group by pool, family) as seen
        on sources.pool = seen.pool and sources.family = seen.family
    where
        coalesce(seen.calls, 0) = 0
        or (not sources.overstates_totals and coalesce(sources.samples > seen.calls, true))
),

compared as (
    select
        cells.*,
        greatest(cells.tokens - coalesce(in_cell.tokens, 0), 0) as excess,
        greatest(
            sum(cells.tokens) over (partition by cells.pool, cells.family, cells.kind)
            - coalesce(of_model.tokens, 0),
            0
        ) as model_excess,
        -- A conversation's totals cover all its calls, whatever they name the model.
        case
            when cells.pool like 'conversation %'
                then sum(cells.tokens) over (partition by cells.pool, cells.kind) - of_pool.tokens
        end as pool_excess
    from cells
    inner join ranked_sources
        on cells.pool = ranked_sources.pool
        and cells.family = ranked_sources.family
        and cells.source = ranked_sources.source
        and ranked_sources.place = 1
    left join itemised_cells as in_cell
        on cells.pool = in_cell.pool
        and cells.family = in_cell.family
        and cells.hour = in_cell.hour
        and cells.spec_id is not distinct from in_cell.spec_id
        and cells.agent is not distinct from in_cell.agent
        and cells.kind = in_cell.kind
    left join (
        select pool, family, kind, sum(tokens) as tokens
        from itemised_cells
        group by pool, family, kind
    ) as of_model
        on cells.pool = of_model.pool and cells.family = of_model.family
        and cells.kind = of_model.kind
    left join (
        select pool, kind, sum(tokens) as tokens from itemised_cells group by pool, kind
    ) as of_pool
        on cells.pool = of_pool.pool and cells.kind = of_pool.kind
),

-- Cells are filled in turn, the least explained first. An unnamed agent's cell
-- comes last: its calls may well be itemised under the agent's real name.
within_model as (
    select
        *,
        greatest(least(excess, model_excess + excess - sum(excess) over (
            partition by pool, family, kind
            order by is_unnamed, excess / tokens desc, hour, spec_id, agent
        )), 0) as share
    from compared
    where excess > 0 and hour >= (select pruned_before from horizon)
),

within_pool as (
    select
        *,
        cast(greatest(least(share, coalesce(pool_excess + share - sum(share) over (
            partition by pool, kind order by share, family, hour, spec_id, agent
        ), share)), 0) as bigint) as remainder
    from within_model
),

remaining as (
    select
        pool,
        family,
        source,
        hour,
        spec_id,
        agent,
        sum(case when kind in ('input', 'uncached_input') then remainder else 0 end) as uncached,
        sum(case when kind = 'cache_read' then remainder else 0 end) as reads,
        sum(case when kind = 'cache_write' then remainder else 0 end) as writes,
        sum(case when kind = 'cache_write_long' then remainder else 0 end) as long_writes,
        sum(case when kind = 'output' then remainder else 0 end) as outputs,
        sum(case when kind = 'reasoning' then remainder else 0 end) as reasoning,
        sum(case when kind = 'web_search' then remainder else 0 end) as searches
    from within_pool
    group by pool, family, source, hour, spec_id, agent
)

select
    min(increments.seq) as seq,
    'remainder' as row_type,
    remaining.pool as remainder_of,
    min(increments.ended_at) as started_at,
    remaining.spec_id,
    min(increments.spec_rank) as spec_rank,
    remaining.agent,
    min(increments.agent_version) as agent_version,
    min(increments.phase) as phase,
    min(increments.conversation_id) as conversation_id,
    min(increments.user_name) as user_name,
    min(increments.repository) as repository,
    min(increments.branch) as branch,
    min(increments.service) as service,
    min(increments.sent_provider) as sent_provider,
    min(increments.sent_model) as sent_model,
    min(increments.served_tier) as served_tier,
    min(increments.speed) as speed,
    min(remaining.uncached) as uncached_input_tokens,
    min(remaining.reads) as cache_read_tokens,
    min(remaining.writes) as cache_write_tokens,
    case
        when bool_or(increments.kind = 'cache_write_long')
            then min(least(remaining.long_writes, remaining.writes))
    end as cache_write_long_tokens,
    min(remaining.outputs) as output_tokens,
    case
        when bool_or(increments.kind = 'reasoning')
            then min(least(remaining.reasoning, remaining.outputs))
    end as reasoning_tokens,
    min(remaining.searches) as web_search_requests,
    true as is_total,
    not bool_or(increments.kind = 'input') as has_cache_split
from increments
inner join families on increments.sent_model = families.sent_model
inner join remaining
    on increments.pool = remaining.pool
    and families.family = remaining.family
    and increments.source = remaining.source
    and date_trunc('hour', increments.ended_at) = remaining.hour
    and increments.spec_id is not distinct from remaining.spec_id
    and increments.agent is not distinct from remaining.agent
where
    remaining.uncached + remaining.reads + remaining.writes + remaining.outputs
    + remaining.searches > 0
group by
    remaining.pool, remaining.family, remaining.source, remaining.hour, remaining.spec_id,
    remaining.agent
