with

advice (cause, what, action) as (
    values
    (
        'idle_expiry', 'followed a pause that outlasted the cache',
        'Ask the user before long work begins, so that no call waits out the cache.'
    ),
    (
        'waiting for subagents', 'waited for subagents until the cache had expired',
        'Split the subagents'' work into rounds that end within the cache''s lifetime.'
    ),
    (
        'model_switch', 'followed a change of model',
        'Keep one model for a conversation, and give the other work to a subagent.'
    ),
    (
        'effort_switch', 'followed a change of effort',
        'Set the effort when a conversation begins, and leave it.'
    ),
    (
        'tools_changed', 'followed a change to the tool list',
        'Load every tool and MCP server before the first call.'
    ),
    (
        'order only', 'sent the same tools in another order',
        'Sort the tool list by name before sending it.'
    ),
    (
        'system_changed', 'followed a change to the system prompt',
        'Move dates, ids and edits out of the system prompt, into the latest message.'
    ),
    (
        'parallel_cold_start', 'wrote a prefix that a sibling was still writing',
        'Start one agent first, and the rest once it has begun to answer.'
    ),
    (
        'prefix_churn', 'broke a warm prefix, turn after turn',
        'Compare two requests in a row, and stop whatever rewrites earlier messages.'
    )
),

-- A turn that a loop wasted is claimed whole by that finding, its miss included.
wasted as (select distinct unnest(call_ids) as wasted_id from loops where wasted_usd is not null),

summed as (
    select
        cause,
        spec_id,
        agent,
        case when detail in ('order only', 'waiting for subagents') then detail end as subject,
        min(started_at) as first_at,
        max(started_at) as last_at,
        count(*) as occurrences,
        sum(lost_tokens) as lost_tokens,
        sum(case when wasted_id is null then excess_cost_usd else 0 end) as saving_usd,
        sum(excess_cost_usd) as saving_alone_usd,
        sum(plan_list_usd) as plan_list_usd,
        bool_or(is_estimate) as is_estimate,
        arg_max(call_id, (lost_tokens, call_id), 5) as call_ids
    from cache_misses
    left join wasted on call_id = wasted_id
    where is_avoidable
    group by cause, spec_id, agent, subject
)

select
    summed.cause,
    spec_id,
    agent,
    subject,
    first_at,
    last_at,
    occurrences,
    saving_usd,
    saving_alone_usd,
    plan_list_usd,
    is_estimate,
    call_ids,
    format(
        '{:,} {} {}, and paid again for {:,} tokens.',
        occurrences, case when occurrences = 1 then 'call' else 'calls' end, what,
        cast(lost_tokens as bigint)
    ) as evidence,
    action
from summed
inner join advice on coalesce(subject, summed.cause) = advice.cause
where saving_alone_usd is distinct from 0 or plan_list_usd <> 0
