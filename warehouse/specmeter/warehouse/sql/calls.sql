-- One row a model call, a failed call or a remainder, with its price.
select
    billable.*,
    priced.provider,
    priced.tier,
    priced.price_id,
    priced.list_usd,
    priced.cost_usd,
    priced.cost_basis,
    priced.cost_note
from billable
inner join priced on billable.seq = priced.seq
