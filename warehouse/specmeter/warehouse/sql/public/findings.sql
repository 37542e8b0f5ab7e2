with

advice as (
    from cache_findings
    union all by name
    select *, saving_usd as saving_alone_usd from work_findings
)

select
    row_number() over (
        order by
            saving_usd desc nulls last, plan_list_usd desc, occurrences desc,
            cause, spec_id, agent, subject
    ) as rank,
    cause,
    spec_id,
    agent,
    subject,
    saving_usd,
    saving_alone_usd,
    plan_list_usd,
    is_estimate,
    occurrences,
    first_at,
    last_at,
    call_ids,
    evidence,
    action
from advice
