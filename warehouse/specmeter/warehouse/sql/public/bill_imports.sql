with

claimed as (
    select
        import_id,
        string_agg(distinct provider, ', ' order by provider) as provider,
        string_agg(distinct account, ', ' order by account) as account,
        min(day) as first_day,
        max(day) as last_day,
        arg_max(is_removal, step) as is_removed,
        count(distinct (provider, account, month, day, workspace)) as claims
    from ledger_bill_claims()
    group by import_id
),

standing as (
    select import_id, count(*) as standing_claims from bill_days group by import_id
)

select
    import_id,
    imported_at,
    case
        when is_removed then 'removed'
        when standing_claims is null then 'replaced'
        when standing_claims < claims then 'partly replaced'
        else 'current'
    end as status,
    file,
    format,
    kind,
    provider,
    account,
    first_day,
    last_day,
    "rows",
    total_usd,
    currency,
    rate,
    time_zone,
    counted_until,
    sha256
from ledger_bill_imports()
inner join claimed using (import_id)
left join standing using (import_id)
