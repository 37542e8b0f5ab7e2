-- One row for each row of `billable`: its provider, tier, rate and cost.
-- Rows of `prices` never overlap, so a call meets at most one. Rates have six
-- places per million tokens, which makes twelve places of a dollar exact.
with

calls as (
    select
        seq,
        sent_provider,
        sent_model,
        cast(started_at as date) as started_on,
        hour(started_at) * 60 + minute(started_at) as started_minute,
        nullif(nullif(lower(served_tier), ''), 'auto') as served_tier,
        lower(requested_tier) as requested_tier,
        lower(speed) as speed,
        lower(inference_geo) as geo,
        lower(server_address) as host,
        is_total,
        has_cache_split,
        billing_mode,
        uncached_input_tokens is null as lacks_input,
        output_tokens is null as lacks_output,
        cache_write_long_tokens is null as lacks_write_split,
        coalesce(uncached_input_tokens, 0) as uncached,
        coalesce(cache_read_tokens, 0) as reads,
        coalesce(cache_write_tokens, 0) as writes,
        coalesce(cache_write_long_tokens, 0) as long_writes,
        coalesce(output_tokens, 0) as outputs,
        coalesce(web_search_requests, 0) as searches
    from billable
),

classified as (
    select
        *,
        -- Keeps one absurd count from overflowing, which would stop its batch.
        least(uncached, reads, writes, long_writes, outputs, searches) >= 0
        and greatest(uncached, reads, writes, outputs, searches) < 1000000000000000
        and long_writes <= writes as is_possible,
        case
            when coalesce(served_tier, requested_tier) like '%batch%' then 'batch'
            when speed in ('fast', 'ultrafast') then speed
            when coalesce(served_tier, requested_tier, '') in (
                '', 'auto', 'default', 'standard', 'standard_only', 'on_demand',
                'unspecified', 'service_tier_standard', 'service_tier_unspecified',
                'traffic_type_unspecified'
            ) then 'standard'
            when coalesce(served_tier, requested_tier) like '%flex%' then 'flex'
            when coalesce(served_tier, requested_tier) like '%priority%' then 'priority'
            else coalesce(served_tier, requested_tier)
        end as tier,
        geo not in ('', 'global', 'not_available')
        or host like '%.api.openai.com%'
        or host like '%.rep.googleapis.com%'
        or (host like '%-aiplatform.googleapis.com%' and host not like '%global-%')
            as is_regional
    from calls
),

keyed as (
    select
        c.*,
        coalesce(m.provider, '') as rate_provider,
        m.provider,
        m.has_free_searches,
        m.note as model_note,
        case when list_contains(m.tiers, c.tier) then c.tier else 'standard' end as rate_tier,
        case
            when m.has_regional_rate and c.is_regional then 'regional'
            when m.has_vertex_rate and m.is_vertex then 'vertex'
            else 'global'
        end as endpoint,
        case when c.is_possible then c.uncached + c.reads + c.writes end as inputs
    from classified as c
    left join models as m
        on c.sent_provider = m.sent_provider and c.sent_model = m.sent_model
),

-- A missing cache rate falls back to the nearest one, a missing list rate to
-- the user's own, and the rest to nothing. `costed` flags the calls affected.
rates as (
    select
        *,
        coalesce(input_per_mtok, 0) as own_input,
        coalesce(cache_read_per_mtok, input_per_mtok, 0) as own_read,
        coalesce(cache_write_per_mtok, input_per_mtok, 0) as own_write,
        coalesce(cache_write_long_per_mtok, cache_write_per_mtok, input_per_mtok, 0)
            as own_long_write,
        coalesce(output_per_mtok, 0) as own_output,
        coalesce(web_search_per_1000, 0) as own_search
    from prices
),

list_rates as (
    select
        *,
        coalesce(list_input_per_mtok, own_input) as list_input,
        coalesce(list_cache_read_per_mtok, cache_read_per_mtok, list_input_per_mtok, own_input)
            as list_read,
        coalesce(list_cache_write_per_mtok, cache_write_per_mtok, list_input_per_mtok, own_input)
            as list_write,
        coalesce(
            list_cache_write_long_per_mtok, cache_write_long_per_mtok,
            cache_write_per_mtok, list_input_per_mtok, own_input
        ) as list_long_write,
        coalesce(list_output_per_mtok, own_output) as list_output,
        coalesce(list_web_search_per_1000, own_search) as list_search
    from rates
),

costed as (
    select
        c.*,
        p.price_id,
        p.note as rate_note,
        c.is_total and c.inputs > p.max_input_tokens as may_cross_cliff,
        c.lacks_write_split and c.writes > 0
        and p.cache_write_long_per_mtok > p.cache_write_per_mtok as may_be_long_write,
        (c.reads > 0 and p.cache_read_per_mtok is null)
        or (c.writes > c.long_writes and p.cache_write_per_mtok is null)
        or (c.long_writes > 0 and p.cache_write_long_per_mtok is null) as lacks_cache_rate,
        case
            when c.inputs > 0 and p.input_per_mtok is null then 'input is unpriced'
            when c.outputs > 0 and p.output_per_mtok is null then 'output is unpriced'
            when c.searches > 0 and p.web_search_per_1000 is null then 'web searches are unpriced'
            when c.lacks_input then 'input was not reported'
            when c.lacks_output and p.output_per_mtok is not null then 'output was not reported'
        end as missing_part,
        -- Millionths of a dollar, since division would give a float.
        try_cast(
            cast(c.uncached as decimal(19, 0)) * p.own_input
            + cast(c.reads as decimal(19, 0)) * p.own_read
            + (cast(c.writes as decimal(19, 0)) - c.long_writes) * p.own_write
            + cast(c.long_writes as decimal(19, 0)) * p.own_long_write
            + cast(c.outputs as decimal(19, 0)) * p.own_output
            + cast(c.searches as decimal(19, 0)) * 1000 * p.own_search
            as decimal(18, 6)
        ) as own_micros,
        try_cast(
            cast(c.uncached as decimal(19, 0)) * p.list_input
            + cast(c.reads as decimal(19, 0)) * p.list_read
            + (cast(c.writes as decimal(19, 0)) - c.long_writes) * p.list_write
            + cast(c.long_writes as decimal(19, 0)) * p.list_long_write
            + cast(c.outputs as decimal(19, 0)) * p.list_output
            + cast(c.searches as decimal(19, 0)) * 1000 * p.list_search
            as decimal(18, 6)
        ) as list_micros
    from keyed as c
    left join list_rates as p
        on c.rate_provider = p.provider
        and c.sent_model = p.model
        and c.rate_tier = p.tier
        and c.endpoint = p.endpoint
        and c.started_on >= coalesce(p.valid_from, date '0001-01-01')
        and c.started_on <= coalesce(p.valid_until, date '9999-12-31')
        and c.started_minute >= p.first_minute
        and c.started_minute <= p.last_minute
        -- A cliff is crossed by one call, never by a sum of calls.
        and case when c.is_total then 0 else c.inputs end >= p.min_input_tokens
        and case when c.is_total then 0 else c.inputs end
        <= coalesce(p.max_input_tokens, 9223372036854775807)
),

judged as (
    select
        seq,
        provider,
        tier,
        price_id,
        billing_mode,
        own_micros,
        list_micros,
        case
            when lacks_input and lacks_output and inputs = 0 and searches = 0
                then 'no usage was reported'
            when not is_possible then 'impossible token counts'
            when price_id is null and sent_model = '' then 'no model was reported'
            when price_id is null then 'no price for this model'
            when not has_cache_split then 'totals that do not tell cached input apart'
            when own_micros is null or list_micros is null then 'a million dollars or more'
            when list_micros = 0 then missing_part
        end as why_unpriced,
        case
            when missing_part is not null then missing_part
            when tier <> rate_tier then 'no rate for this tier; the standard rate is used'
            when rate_note is not null then rate_note
            when model_note is not null then model_note
            when may_cross_cliff then 'a total whose calls may have crossed a long-context cliff'
            when may_be_long_write then 'cache lifetime not reported; the short-lived rate is used'
            when lacks_cache_rate then 'a cache rate is missing; the nearest rate is used'
            when served_tier is null and tier = requested_tier
                and tier in ('priority', 'fast', 'ultrafast')
                then 'tier as requested; the provider may have served a lower one'
            when searches > 0 and has_free_searches then 'free searches are not deducted'
        end as why_assumed
    from costed
)

select
    seq,
    provider,
    tier,
    price_id,
    case
        when why_unpriced is null then cast(list_micros * 0.000001 as decimal(18, 12))
    end as list_usd,
    case
        when billing_mode = 'plan' then cast(0 as decimal(18, 12))
        when why_unpriced is null then cast(own_micros * 0.000001 as decimal(18, 12))
    end as cost_usd,
    case
        when why_unpriced is not null then 'unpriced'
        when why_assumed is not null then 'assumed'
        else 'exact'
    end as cost_basis,
    coalesce(why_unpriced, why_assumed) as cost_note
from judged
