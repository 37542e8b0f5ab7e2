-- Those of `some_calls` that the due pools may include.
with

names as (
    select distinct regexp_replace(pool, '^\w+ ', '') as name
    from pooled_totals
    where is_due
)

select *
from some_calls
where
    conversation_id in (select name from names)
    or other_conversation_id in (select name from names)
    or instance in (select name from names)
    or other_instance in (select name from names)
    or remainder_of in (select pool from pooled_totals where is_due)
    or other_service in (select name from names)
    or coalesce(service, '') in (
        select substring(pool, 9) from pooled_totals where is_due and pool like 'service %'
    )
