select
    closing_id,
    month,
    provider,
    account,
    invoice,
    invoice_total,
    other_amount,
    currency,
    closed_at,
    reopened_at,
    reason,
    files,
    prices
from ledger_closings()
left join ledger_reopenings() using (closing_id)
