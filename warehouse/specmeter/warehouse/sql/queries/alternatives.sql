-- One row an agent, its model and the model that it might have used, and last
-- their total. A call counts only if it has a price both ways.
with

compared as (
    select
        agent,
        nullif(sent_model, '') as model,
        nullif(new_model, '') as new_model,
        calls,
        list_usd is not null and new_list_usd is not null as is_priced,
        -- A mean call is rounded to whole tokens, which must not pass for a saving.
        new_model = sent_model and (
            coalesce(new_tier, served_tier) = served_tier
            or coalesce(new_cost_note like 'no rate for this tier%', false)
        ) as is_same,
        case when is_priced then cost_usd end as actual,
        case when is_priced then list_usd end as actual_list,
        case when is_same then actual when is_priced then new_cost_usd * members end as other,
        case when is_same then actual_list when is_priced then new_list_usd * members end
            as other_list
    from repriced
)

select
    grouping(agent) = 1 as is_total,
    agent,
    model,
    new_model,
    cast(sum(calls) as bigint) as calls,
    sum(actual) as cost_usd,
    sum(other) as new_cost_usd,
    sum(actual - other) as saving_usd,
    sum(actual_list - other_list) as list_saving_usd,
    1 - sum(actual) / nullif(sum(other), 0) as actual_saving_ratio,
    cast(coalesce(sum(calls) filter (where not is_priced), 0) as bigint) as unpriced_calls
from compared
group by grouping sets ((agent, model, new_model), ())
having count(*) > 0
order by is_total, abs(saving_usd) desc nulls last, agent, model
