select
    started_at,
    conversation_id,
    call_id,
    spec_id,
    agent,
    model,
    team,
    subagents,
    fan_out,
    lead_wait_ms,
    lead_tokens,
    run_tokens,
    run_tokens / nullif(lead_tokens, 0) as token_multiplier,
    lead_usd,
    run_usd,
    plan_lead_usd,
    plan_run_usd
from stored_delegations()
