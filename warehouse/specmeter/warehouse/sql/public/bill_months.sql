with

compared as (
    select
        month,
        provider,
        account,
        sum(metered_usd) as metered_usd,
        sum(billed_usd) filter (currency is not null) as billed_usd,
        sum(least(metered_tokens + moved_tokens, billed_tokens)) filter (billed_tokens > 0)
        / sum(billed_tokens) filter (billed_tokens > 0) as coverage_ratio,
        coalesce(sum(metered_read_tokens), 0) / nullif(sum(metered_input_tokens), 0)
            as metered_hit_ratio,
        coalesce(sum(billed_read_tokens), 0) / nullif(sum(billed_input_tokens), 0)
            as billed_hit_ratio
    from bill_comparison
    group by month, provider, account
),

closed as (
    select month, provider, account, invoice, frozen_metered_usd, frozen_billed_usd
    from closings
    inner join (
        select
            closing_id, sum(metered_usd) as frozen_metered_usd, sum(billed_usd) as frozen_billed_usd
        from ledger_closed_cells()
        group by closing_id
    ) using (closing_id)
    where reopened_at is null
),

counted as (
    select month, provider, min(counted_until) as counted_until
    from bill_days
    inner join ledger_bill_imports() using (import_id, kind)
    where kind = 'cost'
    group by month, provider
)

select
    month,
    provider,
    account,
    case
        when invoice is not null then 'closed'
        when billed_usd is null then 'no bill'
        when coalesce(counted_until, timezone('UTC', now())) < last_day(month) + 8
            then 'provisional'
        else 'final'
    end as status,
    invoice,
    coalesce(frozen_metered_usd, metered_usd) as metered_usd,
    coalesce(frozen_billed_usd, billed_usd) as billed_usd,
    coverage_ratio,
    metered_hit_ratio,
    billed_hit_ratio
from compared
full join closed using (month, provider, account)
left join counted using (month, provider)
