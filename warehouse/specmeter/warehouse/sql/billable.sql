-- `merged_calls`, with each row's team and billing account.
select
    merged_calls.*,
    team_rule.team,
    team_rule.cost_centre,
    billing_rule.account as billing_account,
    case when billing_rule.plan is null then 'per_token' else 'plan' end as billing_mode,
    billing_rule.plan
from merged_calls
left join covered on merged_calls.seq = covered.seq
left join rules as team_rule on covered.team_place = team_rule.place
left join rules as billing_rule on covered.billing_place = billing_rule.place
