-- What was billed and what was metered, in one shape and at list price.
with

-- `cache_rates` values a plan's usage at list price.
rates as (
    select
        price_id,
        min_input_tokens > 0 as is_past_cliff,
        unnest([
            'uncached_input', 'cache_read', 'cache_write', 'cache_write_long', 'output', 'tools'
        ]) as token_kind,
        unnest([
            listed.input_usd, listed.read_usd, listed.write_usd, listed.write_long_usd,
            coalesce(list_output_per_mtok, output_per_mtok) * 0.000001,
            coalesce(list_web_search_per_1000, web_search_per_1000) * 0.001
        ]) as list_rate,
        unnest([
            own.input_usd, own.read_usd, own.write_usd, own.write_long_usd,
            output_per_mtok * 0.000001, web_search_per_1000 * 0.001
        ]) as own_rate
    from prices
    inner join (from cache_rates where billing_mode = 'plan') as listed using (price_id)
    inner join (from cache_rates where billing_mode = 'per_token') as own using (price_id)
),

lines as (
    select
        row_number() over () as line_number,
        kind as side,
        month,
        provider,
        account,
        day,
        last_day > day as spans_days,
        line_type,
        plan,
        model,
        price_provider,
        price_model,
        coalesce(tier, 'standard') as wanted_tier,
        if(region <> 'global', 'regional', 'global') as wanted_endpoint,
        coalesce(long_context, false) as is_long,
        if(line_type = 'tool_fee', 'tools', token_kind) as token_kind,
        workspace,
        api_key,
        case when kind <> 'usage' then currency end as currency,
        sum(tokens) as tokens,
        sum(billed_usd) as billed_usd,
        case when count(list_usd) > 0 then sum(coalesce(list_usd, billed_usd)) end as stated_usd,
        sum(amount) as amount,
        sum(rounding_usd) as rounding_usd,
        max(import_id) as import_id
    from bill_lines
    where kind <> 'estimate' and line_type <> 'other' and coalesce(billed_usd, tokens) is not null
    group by
        kind, month, provider, account, day, spans_days, line_type, plan, model, price_provider,
        price_model, tier, region, long_context, bill_lines.token_kind, workspace, api_key,
        bill_lines.currency
),

billed as (
    select lines.*, prices.price_id, prices.listed_as
    from lines
    left join prices
        on lines.price_provider = prices.provider
        and lines.price_model = prices.model
        and prices.tier in (wanted_tier, 'standard')
        and prices.endpoint in (wanted_endpoint, 'global')
        and day between coalesce(valid_from, day) and coalesce(valid_until, day)
        and first_minute = 0
        and if(is_long, max_input_tokens is null, min_input_tokens = 0)
    qualify 1 = row_number() over (
        partition by line_number order by prices.tier = 'standard', prices.endpoint = 'global'
    )
),

zones as (
    select provider, arg_max(time_zone, imported_at) as time_zone
    from lines
    inner join ledger_bill_imports() using (import_id)
    where side <> 'typed'
    group by provider
),

hours as (
    select
        date_trunc('hour', started_at) as hour,
        provider,
        billing_account as account,
        billing_mode,
        nullif(sent_model, '') as model,
        case when list_usd is not null then price_id end as price_id,
        [
            sum(uncached_input_tokens),
            sum(cache_read_tokens),
            sum(cache_write_tokens) - coalesce(sum(cache_write_long_tokens), 0),
            sum(cache_write_long_tokens),
            sum(output_tokens),
            sum(web_search_requests)
        ] as counts
    from stored_calls()
    where row_type in ('call', 'remainder')
    group by all
),

dated as (
    select
        *,
        cast(timezone(coalesce(time_zone, 'UTC'), timezone('UTC', hour)) as date) as day,
        cast(date_trunc('month', day) as date) as month
    from hours
    left join zones using (provider)
),

metered as (
    select
        'metered' as side,
        month,
        dated.provider,
        account,
        day,
        dated.model,
        price_id,
        listed_as,
        unnest([
            'uncached_input', 'cache_read', 'cache_write', 'cache_write_long', 'output', 'tools'
        ]) as token_kind,
        unnest(counts) as tokens
    from dated
    left join prices using (price_id)
    where billing_mode = 'per_token'
),

-- An account stands alone if the bills and the `[[billing]]` rules both name it.
-- Nothing says how to divide the other usage, so the other accounts share it.
-- A closed account keeps the company that it was closed in.
accounts as (
    select month, provider, account, is_named, closed_as
    from (select distinct month, provider, account from lines)
    left join (select distinct month, provider, account, true as is_named from dated)
        using (month, provider, account)
    left join (
        select month, provider, account as closed_as, unnest(string_split(account, ' + ')) as member
        from closings
        where reopened_at is null
    ) as closed (month, provider, closed_as, account) using (month, provider, account)
),

pools as (
    select
        month,
        provider,
        min(closed_as) as closed_pool,
        string_agg(account, ' + ' order by account) filter (closed_as is null) as pool
    from accounts
    where is_named is null
    group by month, provider
),

sides as (
    select * from billed
    union all by name
    select
        * exclude (tokens),
        if(token_kind = 'tools', 'tool_fee', 'usage') as line_type,
        sum(tokens) as tokens
    from metered
    where tokens > 0
    group by all
)

select
    month,
    coalesce(provider, 'unknown') as provider,
    coalesce(
        closed_as,
        case when is_named then account when side = 'metered' then closed_pool end,
        pool,
        'no bill'
    ) as account,
    account as own_account,
    coalesce(time_zone, 'UTC') as time_zone,
    side,
    day,
    coalesce(spans_days, false) as spans_days,
    line_type,
    plan,
    model,
    -- Bills and calls spell one model with different prefixes, dates and dots.
    regexp_replace(
        replace(
            regexp_replace(
                lower(coalesce(listed_as, model)),
                '^.*/|^([a-z-]+\.)?(anthropic|amazon|openai)\.'
                || '|-v\d(:\d+)?$|[@\[].*|-20\d\d-?\d\d-?\d\d',
                '',
                'g'
            ),
            '.',
            '-'
        ),
        '-(0|latest)$',
        ''
    ) as model_key,
    token_kind,
    workspace,
    api_key,
    case when token_kind is distinct from 'tools' then cast(tokens as bigint) end as tokens,
    price_id,
    list_rate,
    coalesce(is_past_cliff, false) as is_past_cliff,
    cast(cast(tokens as decimal(19, 0)) * list_rate as decimal(38, 18)) as value_usd,
    cast(cast(tokens as decimal(19, 0)) * coalesce(own_rate, list_rate) as decimal(38, 18))
        as own_usd,
    stated_usd,
    billed_usd,
    rounding_usd,
    amount,
    currency
from sides
left join rates using (price_id, token_kind)
left join accounts using (month, provider, account)
left join pools using (month, provider)
left join zones using (provider)
