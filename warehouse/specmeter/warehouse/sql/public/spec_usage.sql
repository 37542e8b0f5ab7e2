select
    spec_id,
    agent,
    $measures
from usage_detail
group by spec_id, agent
