-- One row for each call in `itemised` and each pool whose totals include it,
-- and one for each pruned remainder.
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
union all
select *, remainder_of as pool
from itemised
where remainder_of is not null and started_at < (select pruned_before from horizon)
