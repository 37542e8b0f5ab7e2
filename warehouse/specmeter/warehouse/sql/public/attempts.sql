select
    call_id,
    started_at,
    nullif(epoch_ms(ended_at) - epoch_ms(started_at), 0) as duration_ms,
    spec_id,
    agent,
    agent_version,
    provider,
    nullif(sent_model, '') as model,
    team,
    error_type,
    cost_usd
from stored_calls()
where row_type in ('call', 'failed')
