select
    service,
    coalesce(user_name, user_id) as user_name,
    scope,
    signal,
    count(*) as records,
    min(ended_at) as first_at,
    max(ended_at) as last_at
from stored_records()
group by all
