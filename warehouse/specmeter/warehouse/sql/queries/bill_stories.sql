-- The rows of one month's `bill_comparison` that fit a known story.
with

covered as (
    select distinct provider, account as own_account, month, day from bill_days where kind = 'cost'
),

covered_days as (
    select distinct provider, account, day
    from (select distinct month, provider, account, own_account from bill_sides where side = 'cost')
    inner join covered using (month, provider, own_account)
),

-- A call for any provider or plan shows that the collector was up.
heard as (
    select distinct
        time_zone, cast(timezone(time_zone, timezone('UTC', hour)) as date) as day, true as is_heard
    from (select distinct date_trunc('hour', started_at) as hour from stored_calls())
    cross join (select distinct time_zone from bill_sides)
),

-- The tiers, regions and context bands of each side, where they differ.
terms as (
    select
        bill_sides.provider,
        account,
        day,
        unnest(list(distinct bill_sides.model)) as model,
        list_sort(list(distinct term) filter (side <> 'metered')) as theirs,
        list_sort(list(distinct term) filter (side = 'metered')) as ours
    from bill_sides
    inner join (
        select
            price_id,
            concat_ws(
                ' ',
                nullif(endpoint, 'global'),
                case when min_input_tokens > 0 then 'long-context' end,
                nullif(tier, 'standard')
            ) as words,
            coalesce(nullif(words, ''), 'standard') as term
        from prices
    ) using (price_id)
    where line_type = 'usage'
    group by bill_sides.provider, account, day, model_key
    having theirs <> ours
),

cells as (
    select
        bill_comparison.*,
        is_heard,
        theirs,
        ours,
        covered_days.day is not null as is_covered,
        bool_or(is_covered) over (partition by provider, account) as has_costs,
        sum(metered_tokens) over (partition by provider, account) = 0 as is_silent_month,
        sum(metered_tokens) over (partition by provider, account, day) = 0 as is_silent_day
    from bill_comparison
    left join covered_days using (provider, account, day)
    left join heard using (time_zone, day)
    left join terms using (provider, account, day, model)
    where line_type in ('usage', 'tool_fee')
),

found as (
    select
        provider,
        account,
        day,
        case
            when is_silent_month then 'no_telemetry'
            when silent_sender is not null then 'silent_sender'
            when is_silent_day then if(is_heard, 'silent_day', 'collector_down')
            else 'not_metered'
        end as story,
        silent_sender as subject,
        0 as tokens,
        unmetered_usage_usd as usd
    from (
        -- On a day when nothing was metered, every sender looks silent.
        select * replace (case
            when bool_or(not is_silent_day) over (partition by provider, account, silent_sender)
                then silent_sender
        end as silent_sender)
        from cells
    )
    where unmetered_usage_usd > 0
    union all
    select
        provider,
        account,
        day,
        if(is_covered, 'not_charged', if(has_costs, 'not_covered', 'no_bill')),
        null,
        0,
        unbilled_usage_usd
    from cells
    where unbilled_usage_usd < 0
    union all
    select
        provider,
        account,
        day,
        case
            when unpriced_tokens > 0 then 'unpriced_model'
            when moved_tokens <> 0 then 'long_writes'
            when theirs is not null then 'other_terms'
            else 'other_rate'
        end as story,
        case
            when story = 'other_terms' then format(
                '{} is billed at {} rates but metered at {} rates',
                model, array_to_string(theirs, ' and '), array_to_string(ours, ' and ')
            )
            else model
        end,
        if(unpriced_tokens > 0, unpriced_tokens, greatest(moved_tokens, 0)),
        rate_difference_usd
    from cells
    where rate_difference_usd <> 0 or unpriced_tokens > 0
    union all
    select provider, account, day, 'no_counts', null, 0, unexplained_usd
    from cells
    where unexplained_usd <> 0
    union all
    select provider, account, null, 'pooled', account, 0, null
    from bill_sides
    where side = 'cost' and account <> own_account
    union all
    select provider, account, null, status, null, 0, null
    from bill_months
    where status = 'provisional'
    union all
    select provider, account, null, if(moved = 0, 'restated', 'adjusted'), null, 0, moved
    from (
        select provider, account, sum(if(line = 'billed', adjustment_usd, 0)) as moved
        from bridge
        where adjustment_usd <> 0
        group by provider, account
    )
),

-- Where a bill has lines for several days, a row of the comparison is for the whole month.
by_month as (
    select distinct
        provider,
        account,
        cast(generate_series(month, last_day(month), interval 1 day) as date[]) as whole_month
    from bill_sides
    where spans_days and line_type = 'usage'
)

select
    provider,
    account,
    story,
    subject,
    coalesce(any_value(whole_month), list(distinct day) filter (day is not null)) as days,
    cast(sum(tokens) as bigint) as tokens,
    sum(usd) as usd
from found
left join by_month using (provider, account)
where story is not null
group by provider, account, story, subject
order by
    provider, account, story not in ('adjusted', 'restated'), abs(sum(usd)) desc nulls last, story,
    subject
