-- Each day's charge for a model goes to those who used it, and a plan's fee to
-- its users, by list value. Those weights then divide the whole invoice, so
-- other fees, credits and tax follow the usage. All of it is in whole numbers.
with

closed as (
    select * from closings where reopened_at is null
),

cells as (
    select * from bill_comparison anti join closed using (month, provider, account)
),

pots as (
    select
        month,
        provider,
        account,
        time_zone,
        lower(plan) as plan_key,
        concat_ws('|', month, provider, account, day, model, plan_key) as pot,
        list_distinct(flatten(list(metered_as))) as metered_as,
        greatest(cast(sum(billed_usd) * 1000000000 as hugeint), 0) as charged,
        cast(sum(billed_usd - discount_usd) * 1000000000 as hugeint) as listed,
        cast(sum(unmetered_usage_usd) filter (billed_usd > 0) * 1000000000 as hugeint) as unseen,
        coalesce(charged * least(unseen, listed) // nullif(listed, 0), 0) as unmetered
    from cells
    where line_type = 'usage' or plan is not null
    group by month, provider, account, time_zone, day, model, plan_key
),

used as (
    select
        provider as used_provider,
        billing_account,
        model,
        lower(plan) as used_plan,
        date_trunc('hour', quarter_hour) as hour,
        spec_id,
        agent,
        user_name,
        team,
        cost_centre,
        cast(coalesce(list_usd, 0) * 1000000000 as hugeint) as value,
        coalesce(uncached_input_tokens, 0) + coalesce(cache_read_tokens, 0)
        + coalesce(cache_write_tokens, 0) + coalesce(output_tokens, 0) as tokens
    from usage_detail
),

-- The hours of each pot, so that no row of usage needs a time zone.
sources as (
    select
        pot,
        provider,
        source.account as billing_account,
        source.model as model,
        unnest(range(
            timezone('UTC', timezone(time_zone, cast(source.day as timestamp))),
            timezone('UTC', timezone(time_zone, cast(source.day + 1 as timestamp))),
            interval 1 hour
        )) as hour
    from (select *, unnest(metered_as) as source from pots)
),

uses as (
    select
        pot, spec_id, agent, user_name, team, cost_centre,
        sum(value) as value, sum(tokens) as tokens
    from (
        select pot, used.*
        from used
        inner join sources
            on used.hour = sources.hour
            and used_provider = provider
            and used.billing_account is not distinct from sources.billing_account
            and used.model is not distinct from sources.model
        where used_plan is null
        union all
        select pot, used.*
        from used
        inner join pots on used_plan = plan_key and date_trunc('month', hour) = month
    )
    group by all
),

weights as (
    select
        month,
        provider,
        account,
        if(value is null, 'unmetered', 'metered') as share,
        spec_id,
        agent,
        user_name,
        team,
        cost_centre,
        -- An unpriced model is shared by tokens.
        coalesce(
            (charged - unmetered) * value // nullif(sum(value) over (partition by pot), 0),
            (charged - unmetered) * tokens // nullif(sum(tokens) over (partition by pot), 0),
            charged - unmetered
        ) as weight
    from pots
    left join uses using (pot)
    union all by name
    select month, provider, account, 'unmetered' as share, unmetered as weight from pots
),

invoices as (
    select month, provider, account, invoice, currency, invoice_total as total, other_amount
    from closed
    union all
    select
        month,
        provider,
        account,
        null,
        if(count(distinct currency) = 1, min(currency), 'USD'),
        if(count(distinct currency) = 1, sum(amount), sum(billed_usd)),
        0
    from cells
    where currency is not null
    group by month, provider, account
),

named as (
    select
        month,
        provider,
        account,
        unnest(['spec', 'agent', 'user', 'team', 'cost_centre']) as dimension,
        unnest([spec_id, agent, user_name, team, cost_centre]) as name,
        share,
        weight
    from (
        select * from weights
        union all by name
        -- An invoice with no usage at all still needs a line.
        select month, provider, account, 'metered' as share, 0 as weight
        from invoices
    )
),

shares as (
    select
        month,
        provider,
        account,
        dimension,
        name,
        case when share = 'metered' and name is null then 'unattributed' else share end as share,
        sum(weight) as weight
    from (
        select * from named
        union all by name
        select month, provider, account, dimension, name, share, cast(weight as hugeint) as weight
        from ledger_closed_shares()
        inner join closed using (closing_id)
    )
    group by all
),

floors as (
    select
        *,
        -- These currencies have no minor unit.
        if(currency in ('CLP', 'ISK', 'JPY', 'KRW', 'PYG', 'UGX', 'VND', 'XAF', 'XOF'), 100, 1)
            as step,
        cast(other_amount * (100 // step) as hugeint) as other_steps,
        cast(total * (100 // step) as hugeint) - other_steps as cents,
        sum(weight) over invoice_shares as whole,
        if(whole = 0, if(share = 'unattributed', abs(cents), 0), abs(cents) * weight // whole)
            as floor_cents,
        if(whole = 0, 0, abs(cents) * weight % whole) as remainder
    from shares
    inner join invoices using (month, provider, account)
    window invoice_shares as (partition by month, provider, account, dimension)
),

-- The cents that rounding down left over go to the largest remainders.
allocated as (
    select
        *,
        if(share = 'not_ai', other_steps, 0) + sign(cents) * (floor_cents + if(
            row_number() over (invoice_shares order by remainder desc, name, share)
            <= abs(cents) - sum(floor_cents) over invoice_shares,
            1,
            0
        )) as steps
    from floors
    window invoice_shares as (partition by month, provider, account, dimension)
)

select
    month,
    provider,
    account,
    invoice,
    dimension,
    share,
    name,
    cast(steps * step as decimal(24, 0)) * 0.01 as amount,
    currency,
    cast(weight as decimal(38, 0)) as weight
from allocated
where weight > 0 or steps <> 0
