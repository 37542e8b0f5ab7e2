select
    lines.import_id,
    source_row,
    days.kind,
    lines.provider,
    lines.account,
    lines.workspace,
    api_key,
    user_name,
    lines.month,
    lines.day,
    last_day,
    invoice,
    line_type,
    plan,
    model,
    tier,
    region,
    long_context,
    token_kind,
    tokens,
    requests,
    case when in_ai_total then billed_usd end as billed_usd,
    case when in_ai_total then list_usd end as list_usd,
    case when not in_ai_total then billed_usd end as excluded_usd,
    amount,
    currency,
    rounding_usd,
    request_id,
    description,
    seller as price_provider,
    sent_model as price_model
from ledger_bill_lines() as lines
inner join bill_days as days
    on lines.import_id = days.import_id
    and lines.provider = days.provider
    and lines.account = days.account
    and lines.month = days.month
    and lines.day = days.day
    and lines.workspace is not distinct from days.workspace
