with

-- Definitions come first in a prompt, so they are read from the cache if anything is.
sent as (
    select
        calls.conversation_id,
        calls.spec_id,
        calls.agent,
        calls.loaded_servers,
        calls.billing_mode = 'plan' as is_on_plan,
        min(calls.started_at) as started_at,
        min(calls.call_id) as call_id,
        count(*) as sends,
        sum(case
            when wasted.call_id is not null then 0
            when calls.cache_read_tokens + calls.cache_write_tokens = 0 then cache_rates.input_usd
            else cache_rates.read_usd
        end) as token_usd
    from stored_calls() as calls
    left join cache_rates using (price_id, billing_mode)
    left join (
        select unnest(call_ids) as call_id from loops where wasted_usd is not null
    ) as wasted on calls.call_id = wasted.call_id
    where calls.loaded_servers is not null and calls.row_type = 'call'
    group by all
    union all by name
    select conversation_id, spec_id, agent, loaded_servers, started_at
    from stored_notes()
    where note = 'servers'
),

listed as (
    select
        *,
        -- Text is cut at 512 characters, which may be in the middle of a name.
        string_split(unnest(
            string_split(loaded_servers, ',')[:if(length(loaded_servers) < 512, -1, -2)]
        ), '=') as entry
    from sent
    where conversation_id is not null
),

-- An agent respells a server's name to make it part of a tool's name.
loaded as (
    select
        *,
        regexp_replace(trim(entry[1]), '[^\w-]', '_', 'g') as mcp_server,
        cast(ceil(try_cast(entry[2] as uinteger) / 3.5) as bigint) as tokens
    from listed
),

used as (
    select
        conversation_id,
        regexp_replace(mcp_server, '[^\w-]', '_', 'g') as mcp_server,
        count(*) as calls
    from (
        select
            conversation_id,
            coalesce(mcp_server, if(tool like 'mcp%', split_part(tool, '__', 2), null)) as mcp_server
        from stored_tool_calls()
        union all
        select conversation_id, mcp_server from stored_notes() where note = 'use'
    )
    where mcp_server is not null
    group by all
)

select
    conversation_id,
    mcp_server,
    min(started_at) as started_at,
    max(spec_id) as spec_id,
    arg_min(agent, (started_at, agent)) as agent,
    min(call_id) as call_id,
    coalesce(max(used.calls), 0) as calls,
    cast(sum(tokens * sends) as bigint) as definition_tokens,
    sum(tokens * if(is_on_plan, 0, token_usd)) as definition_usd,
    sum(tokens * if(not is_on_plan, 0, token_usd)) as plan_definition_usd
from loaded
left join used using (conversation_id, mcp_server)
where mcp_server <> ''
group by conversation_id, mcp_server
