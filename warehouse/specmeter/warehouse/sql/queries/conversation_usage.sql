-- The columns of `usage_detail`, call by call, so that they keep their conversation.
select
    *,
    started_at as quarter_hour,
    nullif(sent_model, '') as model,
    coalesce(pruned_calls, if(row_type = 'call', 1, 0)) as calls,
    if(uncached_input_tokens is null and output_tokens is null, calls, 0) as calls_without_usage
from stored_calls()
where row_type in ('call', 'remainder')
