"""What usage can be grouped by. `--help` imports this, so it imports nothing."""

# Dimension -> its column in `usage`, or for a conversation in `calls`.
COLUMNS = {
    "spec": "spec_id",
    "agent": "agent",
    "conversation": "conversation_id",
    "model": "model",
    "provider": "provider",
    "phase": "phase",
    "user": "user_name",
    "team": "team",
    "cost_centre": "cost_centre",
    "repository": "repository",
    "branch": "branch",
    "agent_version": "agent_version",
    "service": "service",
    "tier": "tier",
    "account": "billing_account",
    "basis": "cost_basis",
}

# Dimension -> SQL for the period that a local time falls in.
PERIODS = {
    "hour": "date_trunc('hour', {})",
    "day": "cast({} as date)",
    "week": "cast(date_trunc('week', {}) as date)",
    "month": "strftime({}, '%Y-%m')",
}
