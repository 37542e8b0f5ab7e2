-- One row for each call in `itemised` and each pool whose totals include it.
with

pools as (
    select
        itemised.*,
        case slots.slot
            when 1 then 'conversation ' || itemised.conversation_id
            when 2 then 'conversation ' || itemised.other_conversation_id
            when 3 then 'instance ' || itemised.instance
            when 4 then 'instance ' || itemised.other_instance
            when 5 then 'service ' || itemised.other_service
            else 'service ' || coalesce(itemised.service, '')
        end as pool
    from itemised
    cross join (values (1), (2), (3), (4), (5), (6)) as slots (slot)
    where itemised.row_type = 'call' or itemised.pruned_calls is not null
)

select *
from pools
where pool is not null
