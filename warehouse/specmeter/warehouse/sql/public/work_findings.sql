with

tools as (
    select
        concat_ws('/', mcp_server, tool) as subject,
        spec_id,
        agent,
        min(quarter_hour) as first_at,
        max(quarter_hour) as last_at,
        sum(sized_calls) as sized_calls,
        sum(critical_results) as critical,
        max(largest_tokens) as largest,
        min(call_id, 5) as call_ids,
        sum(overhead_tokens) as overhead,
        sum(data_tokens) as data,
        sum(oversize_usd) as oversize_usd,
        sum(plan_oversize_usd) as plan_oversize_usd
    from tool_usage
    where sized_calls > 0
    group by mcp_server, tool, spec_id, agent
),

-- Any tool returns a long result now and then. A finding takes a habit, or a giant.
oversized as (
    select
        'oversized_results' as cause,
        spec_id,
        agent,
        subject,
        first_at,
        last_at,
        critical as occurrences,
        oversize_usd as saving_usd,
        plan_oversize_usd as plan_list_usd,
        true as is_estimate,
        call_ids,
        format(
            '{} returned more than 8,000 tokens in {:,} of {:,} calls, and {:,} at most.',
            subject, cast(critical as bigint), cast(sized_calls as bigint), largest
        ) as evidence,
        'Cap its results: `specmeter mcp proxy --limit 50` for an MCP server, '
        || '`specmeter diet` for a command.' as action
    from tools
    window tool as (partition by subject)
    qualify
        critical > 0
        and (
            largest > 50000
            or sum(critical) over tool >= greatest(5, sum(sized_calls) over tool / 3)
        )
),

padded as (
    select
        'response_overhead' as cause,
        spec_id,
        agent,
        subject,
        first_at,
        last_at,
        sized_calls as occurrences,
        true as is_estimate,
        format(
            '{} sent {:,} tokens of notices and rules with {:,} of data; the limit is 0.3 to 1.',
            subject, cast(overhead as bigint), cast(data as bigint)
        ) as evidence,
        'Move the text that every response repeats into the description of the tool.' as action
    from tools
    where overhead >= 1000 and overhead > 0.3 * data
),

unused as (
    select
        'unused_server' as cause,
        spec_id,
        agent,
        mcp_server as subject,
        min(started_at) as first_at,
        max(started_at) as last_at,
        count(*) as occurrences,
        sum(definition_usd) as saving_usd,
        sum(plan_definition_usd) as plan_list_usd,
        true as is_estimate,
        min(call_id, 5) as call_ids,
        format('{} was loaded in {:,} conversations and never called.', mcp_server, count(*))
            as evidence,
        'Remove the server from this project''s MCP settings.' as action
    from (
        from loaded_servers
        window server as (partition by mcp_server)
        qualify sum(calls) over server = 0 and count(*) over server >= 3
    ) as idle
    -- An agent that reports no tool calls at all may still be making them.
    where exists (from tool_usage where tool_usage.agent is not distinct from idle.agent)
    group by spec_id, agent, mcp_server
),

looping as (
    select
        cause,
        spec_id,
        agent,
        subject,
        min(started_at) as first_at,
        max(ended_at) as last_at,
        count(*) as occurrences,
        sum(wasted_usd) as saving_usd,
        sum(plan_wasted_usd) as plan_list_usd,
        flatten(min(call_ids[:5], 5))[:5] as call_ids,
        case cause
            when 'repeated_tool_calls' then format(
                '{:,} turns in a row only repeated tool calls and got the same results.', max(turns)
            )
            when 'no_progress' then format('{:,} turns in a row got only errors.', max(turns))
            when 'iteration_cap'
                then format('A run took {:,} turns with no person in it.', max(turns))
            else format('{:,} calls held up their run for over ten minutes.', count(*))
        end as evidence,
        case cause
            when 'repeated_tool_calls'
                then 'Stop the run, or ask a person, at the third identical call.'
            when 'no_progress' then 'Stop the run, or ask a person, at the third failure in a row.'
            when 'iteration_cap' then 'Cap the turns of a run, and have a person check before more.'
            else 'Give the call a timeout, or run it in the background.'
        end as action
    from loops
    group by cause, spec_id, agent, subject
    having cause <> 'stall' or count(*) >= 3
),

servers as (
    select
        mcp_server as subject,
        min(started_at) as first_at,
        max(started_at) as last_at,
        count(*) filter (where error_type = '-32022') as refusals,
        count(distinct tools_hash) - count(distinct tools_sorted_hash) as reorders
    from mcp_requests
    where error_type = '-32022' or tools_hash is not null
    group by mcp_server
),

protocol as (
    select
        'mcp_version_errors' as cause,
        subject,
        first_at,
        last_at,
        refusals as occurrences,
        format('{:,} requests were refused for their protocol version.', refusals) as evidence,
        'Upgrade the server, or set the client to a revision that it supports.' as action
    from servers
    where refusals >= 3
    union all
    select
        'tool_list_churn',
        subject,
        first_at,
        last_at,
        reorders,
        format('The same tools were listed in {:,} orders; each voids the cache.', reorders + 1),
        'Sort the tools, and keep them so with `specmeter mcp lock --check`.'
    from servers
    where reorders > 0
),

unapproved as (
    select
        'unapproved_calls' as cause,
        spec_id,
        agent,
        hazard as subject,
        min(started_at) as first_at,
        max(started_at) as last_at,
        count(*) as occurrences,
        min(tool_use_id, 5) as call_ids,
        format('{:,} destructive tool calls ran with no person''s approval on record.', count(*))
            as evidence,
        'Make this call ask a person first.' as action
    from unapproved_calls
    group by spec_id, agent, hazard
),

versions as (
    select
        agent,
        agent_version,
        min(started_at) as first_at,
        max(started_at) as last_at,
        count(*) as requests,
        count(error_type) as failures,
        lag(agent_version) over rollout as earlier_version,
        lag(requests) over rollout as earlier_requests,
        lag(failures) over rollout as earlier_failures
    from attempts
    where agent_version is not null
    group by agent, agent_version
    window rollout as (partition by agent order by min(started_at), agent_version)
),

failed as (
    select
        agent,
        agent_version,
        spec_id,
        count(*) as occurrences,
        min(call_id, 5) as call_ids
    from attempts
    where error_type is not null
    group by agent, agent_version, spec_id
),

regressions as (
    select
        'rollout_regression' as cause,
        spec_id,
        versions.agent,
        versions.agent_version as subject,
        first_at,
        last_at,
        occurrences,
        call_ids,
        format(
            '{:,} of this version''s {:,} requests failed, against {:,} of {:,} under version {}.',
            failures, requests, earlier_failures, earlier_requests, earlier_version
        ) as evidence,
        format('Go back to version {} until the failures are explained.', earlier_version) as action
    from versions
    inner join failed
        on versions.agent is not distinct from failed.agent
        and versions.agent_version = failed.agent_version
    where
        least(requests, earlier_requests) >= 20
        and failures >= 5
        and failures / requests > 0.05 + 2 * earlier_failures / earlier_requests
),

spiked as materialized (from spikes),

shares as (
    select
        spiked.day,
        spiked.agent,
        usage_detail.spec_id,
        sum(usage_detail.cost_usd) as spent_usd,
        sum(spent_usd) over (partition by spiked.day, spiked.agent) as agent_usd
    from usage_detail
    inner join spiked
        on usage_detail.agent = spiked.agent and date_trunc('day', quarter_hour) = spiked.day
    group by spiked.day, spiked.agent, usage_detail.spec_id
),

-- An agent that spent most of its spike in SPECs that spiked too is the same news.
twins as (
    from shares
    semi join spiked using (day, spec_id)
    qualify 2 * sum(spent_usd) over (partition by day, agent) > agent_usd
),

surges as (
    select
        'spike' as cause,
        spec_id,
        coalesce(agent, twin) as agent,
        strftime(day, '%Y-%m-%d') as subject,
        day as first_at,
        day + interval 86399 second as last_at,
        1 as occurrences,
        format(
            'The {} spent ${:,.2f} that day, {:.0f} times its usual.',
            if(spec_id is null, 'agent', 'SPEC'), cast(cost_usd as double), times_baseline
        ) as evidence,
        'Find the cause with `specmeter report --by conversation`, and set a daily [[budget]].'
            as action
    from spiked
    left join (select day, spec_id, max_by(agent, (spent_usd, agent)) as twin from twins group by all)
        using (day, spec_id)
    anti join twins using (day, agent)
)

select
    cause,
    spec_id,
    agent,
    subject,
    first_at,
    last_at,
    cast(occurrences as bigint) as occurrences,
    cast(saving_usd as decimal(38, 12)) as saving_usd,
    coalesce(is_estimate, false) as is_estimate,
    coalesce(call_ids, []) as call_ids,
    evidence,
    action,
    cast(plan_list_usd as decimal(38, 12)) as plan_list_usd
from (
    from oversized
    union all by name from padded
    union all by name from unused
    union all by name from looping
    union all by name from protocol
    union all by name from unapproved
    union all by name from regressions
    union all by name from surges
)
