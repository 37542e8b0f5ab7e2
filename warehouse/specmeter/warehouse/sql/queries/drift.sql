-- One row an agent, the route that it was given and the route that it took.
-- Effort changes how many tokens there are, not their rates, so only a
-- different model can be priced.
with

judged as (
    select
        * exclude (new_model, new_tier),
        cast(null as decimal(18, 12)) as new_cost_usd,
        cast(null as decimal(18, 12)) as new_list_usd
    from compared
    where new_model is null
    union all by name
    select * from repriced
)

select
    agent,
    drift,
    declared_model,
    declared_effort,
    model,
    effort,
    count(*) filter (where row_type = 'call') as calls,
    sum(cost_usd) as cost_usd,
    new_model as priced_as,
    sum(new_cost_usd) as declared_usd,
    sum(cost_usd - new_cost_usd) as drift_usd,
    sum(list_usd - new_list_usd) as drift_list_usd,
    count(*) filter (where drift = 'model' and list_usd - new_list_usd is null) as unpriced_calls
from judged
group by agent, drift, declared_model, declared_effort, model, effort, new_model
order by
    list_position(['model', 'effort', 'unknown', 'none', 'undeclared'], drift),
    drift_usd desc nulls last,
    drift_list_usd desc nulls last,
    agent, model, effort, declared_model, declared_effort
