-- One row a coding agent's recent conversation: what its hook cannot know by itself.
with latest as (
    select
        conversation_id,
        epoch(max(started_at)) as called_at,
        -- The hook sees the branch and the prompt, and sees them change first.
        arg_max_null(if(spec_rank <= 4, spec_id, null), started_at) as spec_id,
        arg_max_null(team, started_at) as team,
        arg_max(price_id, started_at) filter (where thread_id is null) as price_id
    from calls
    where row_type = 'call' and product is not null and conversation_id is not null
        and started_at >= $since
    group by conversation_id
)

select
    conversation_id,
    called_at,
    spec_id,
    team,
    cast(list_cache_read_per_mtok / nullif(list_input_per_mtok, 0) as double) as read_ratio
from latest
left join prices using (price_id)
