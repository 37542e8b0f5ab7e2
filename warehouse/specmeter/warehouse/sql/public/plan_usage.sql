with

used as (
    select
        cast(date_trunc('month', quarter_hour) as date) as month,
        lower(plan) as plan_key,
        min(plan) as plan,
        count(distinct user_name) as users,
        cast(sum(calls) as bigint) as calls,
        cast(coalesce(sum(calls) filter (cost_basis = 'unpriced'), 0) as bigint) as unpriced_calls,
        sum(list_usd) as list_usd
    from usage_detail
    where billing_mode = 'plan'
    group by month, plan_key
),

paid as (
    select month, lower(plan) as plan_key, min(plan) as plan, sum(billed_usd) as fee_usd
    from bill_lines
    where kind = 'typed' and plan is not null
    group by month, plan_key
)

select
    month,
    coalesce(used.plan, paid.plan) as plan,
    coalesce(users, 0) as users,
    coalesce(calls, 0) as calls,
    coalesce(unpriced_calls, 0) as unpriced_calls,
    if(used.plan is null, 0, list_usd) as value_usd,
    fee_usd,
    value_usd - fee_usd as saved_usd,
    case when saved_usd >= 0 or not coalesce(unpriced_calls > 0, false) then saved_usd >= 0 end
        as pays
from used
full join paid using (month, plan_key)
