with

closed as (
    select closing_id, month, provider, account from closings where reopened_at is null
),

cells as (
    select false as is_frozen, * from bill_comparison
    union all by name
    select true as is_frozen, * from ledger_closed_cells() inner join closed using (closing_id)
),

lines as (
    select
        month,
        provider,
        account,
        is_frozen,
        line_type = 'invoice' as is_invoice,
        unnest(range(1, 13)) as position,
        unnest([
            'metered', 'unmetered_usage', 'unbilled_usage', 'rate_difference', 'discount',
            'tool_fees', 'fixed_fees', 'credits', 'tax', 'rounding', 'unexplained', 'billed'
        ]) as line,
        unnest([
            metered_usd, unmetered_usage_usd, unbilled_usage_usd, rate_difference_usd, discount_usd,
            tool_fees_usd, fixed_fees_usd, credits_usd, tax_usd, rounding_usd, unexplained_usd,
            billed_usd
        ]) as usd
    from cells
)

select
    month,
    provider,
    account,
    position,
    line,
    coalesce(sum(usd) filter (is_frozen), sum(usd)) as usd,
    coalesce(sum(usd) filter (not is_frozen), 0)
    - sum(if(is_invoice, 0, usd)) filter (is_frozen) as adjustment_usd
from lines
group by month, provider, account, position, line
