-- `merged_calls`, with the team and the billing account that the dated rules
-- in the settings give each row. The first rule that covers a row wins.
with

covered as (
    select
        merged_calls.seq,
        min(case when rules.team is not null then rules.place end) as team_place,
        min(case when rules.account is not null then rules.place end) as billing_place
    from merged_calls
    inner join models
        on merged_calls.sent_provider = models.sent_provider
        and merged_calls.sent_model = models.sent_model
    inner join rules
        on cast(merged_calls.started_at as date) between rules.since and rules.until
        and lower(coalesce(merged_calls.user_name, '')) like rules.user_name escape '!'
        and lower(coalesce(merged_calls.repository, '')) like rules.repository escape '!'
        and lower(coalesce(merged_calls.spec_id, '')) like rules.spec_id escape '!'
        and lower(coalesce(merged_calls.service, '')) like rules.service escape '!'
        and coalesce(models.provider, '') like rules.provider escape '!'
    group by merged_calls.seq
)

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
