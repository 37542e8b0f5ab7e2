-- One row a file of usage, SPEC, agent and cost basis: all that `spec_usage` reads.
select
    filename,
    spec_id,
    agent,
    cost_basis,
    sum(columns('(^calls.*|.*_tokens|.*_usd)$')) as '\1'
from usage
group by filename, spec_id, agent, cost_basis
