-- The points of the pools whose remainders are due to be worked out again, and
-- the points that those of a fork continue from.
with

current_totals as not materialized (
    select * from stored_totals where seq not in (select seq from totals)
    union all
    select * from totals
),

due as (
    select pool from touched_pools
    union
    select pool from totals
    union
    select pool from stored_totals where lineage in (select lineage from totals)
),

points as (
    select * from current_totals where pool in (select pool from due)
)

select *, true as is_due
from points
union all
select *, false as is_due
from current_totals
where
    lineage in (select lineage from points)
    and seq not in (select seq from points)
