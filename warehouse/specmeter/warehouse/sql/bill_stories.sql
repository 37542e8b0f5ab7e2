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

cells as (
    select
        bill_comparison.*,
        covered_days.day is not null as is_covered,
        bool_or(is_covered) over (partition by provider, account) as has_costs,
        sum(metered_tokens) over (partition by provider, account) = 0 as is_silent_month,
        sum(metered_tokens) over (partition by provider, account, day) = 0 as is_silent_day
    from bill_comparison
    left join covered_days using (provider, account, day)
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
            when is_silent_day then 'collector_down'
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
        provider, account, day, if(has_costs, 'not_covered', 'no_bill'), null, 0, unbilled_usage_usd
    from cells
    where not is_covered and unbilled_usage_usd < 0
    union all
    select
        provider,
        account,
        day,
        case
            when unpriced_tokens > 0 then 'unpriced_model'
            when moved_tokens <> 0 then 'long_writes'
            else 'other_rate'
        end,
        model,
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
    select provider, account, null, 'adjusted', null, 0, if(line = 'billed', adjustment_usd, 0)
    from bridge
    where adjustment_usd <> 0
)

select
    provider,
    account,
    story,
    subject,
    list(distinct day) filter (day is not null) as days,
    cast(sum(tokens) as bigint) as tokens,
    sum(usd) as usd
from found
where story is not null
group by provider, account, story, subject
order by provider, account, abs(sum(usd)) desc nulls last, story, subject
