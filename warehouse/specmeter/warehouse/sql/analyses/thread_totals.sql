-- One row a thread of `timeline`. Its latest record anchors the rows that are
-- stored about it, so that a new turn rewrites no old file.
select
    conversation,
    thread,
    max(seq) as seq,
    min(place) as first_place,
    min(started_at) as started_at,
    max(epoch_ms(started_at) + greatest(duration_ms, 0)) as last_ms,
    bool_or(agent = 'main') as is_main,
    nullif(arg_max(model, if(is_turn, place, null)), '') as model,
    arg_max(team, place) as team,
    count(call_id) as calls,
    count(*) filter (where has_failed) as failures,
    sum(input_tokens + output_tokens) as metered_tokens,
    sum(cost_usd) as cost_usd,
    sum(plan_usd) as plan_usd
from timeline
group by conversation, thread
