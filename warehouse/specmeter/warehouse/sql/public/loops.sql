select
    cause,
    started_at,
    ended_at,
    conversation_id,
    spec_id,
    agent,
    model,
    team,
    subject,
    turns,
    cost_usd,
    wasted_usd,
    call_ids,
    plan_list_usd,
    plan_wasted_usd
from stored_loops()
