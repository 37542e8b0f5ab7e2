-- One row a model call, a failed call or a remainder, with its price.
select
    billable.*,
    priced.provider,
    priced.tier,
    priced.price_id,
    priced.cost_usd,
    -- It is mostly 0, which takes less room than a second price.
    cast(priced.list_usd - priced.cost_usd as decimal(18, 12)) as discount_usd,
    case
        when priced.cost_basis = 'exact' and billable.has_audio then 'assumed'
        else priced.cost_basis
    end as cost_basis,
    coalesce(priced.cost_note, case when billable.has_audio then 'audio is priced as text' end)
        as cost_note
from billable
inner join priced on billable.seq = priced.seq
