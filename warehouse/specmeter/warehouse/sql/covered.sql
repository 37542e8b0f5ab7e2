-- One row for each of `merged_calls` that dated rules in the settings cover: the
-- first that gives it a team, and the first that gives it a billing account.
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
    and lower(coalesce(merged_calls.user_name, '')) like lower(rules.user_name) escape '!'
    and lower(coalesce(merged_calls.repository, '')) like lower(rules.repository) escape '!'
    and lower(coalesce(merged_calls.spec_id, '')) like lower(rules.spec_id) escape '!'
    and lower(coalesce(merged_calls.service, '')) like lower(rules.service) escape '!'
    and coalesce(models.provider, '') like lower(rules.provider) escape '!'
group by merged_calls.seq
