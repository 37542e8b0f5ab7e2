-- One row a record: what it is and what its counts mean, judged from that
-- record alone. `all_input` includes the cache; `all_output` includes reasoning.
with

described as (
    select
        records.*,
        scopes.product,
        scopes.rank as emitter_rank,
        scopes.cache_in_input,
        scopes.reasoning_in_output,
        scopes.calls_have_usage,
        scopes.overstates_totals,
        scopes.matches_by_counts,
        scopes.hides_mcp_names,
        scopes.is_transcript,
        case
            when records.signal not in ('span', 'event') then 'none'
            when by_operation.role = 'none' or records.is_unbilled then 'none'
            when by_name.role is not null then by_name.role
            when by_operation.role is not null then by_operation.role
            when records.mcp_method = 'tools/call' then 'tool'
            when records.signal = 'span' and scopes.product is null
                and records.tool is not null and records.operation is null then 'tool'
            else 'other'
        end as role,
        coalesce(records.response_model, records.request_model) as model,
        coalesce(records.cache_read_tokens, 0) + coalesce(records.cache_write_tokens, 0)
            as cached_tokens
    from records
    inner join scopes on records.scope = scopes.scope
    left join roles as by_name
        on scopes.product = by_name.product and records.name = by_name.word
    left join (select word, role from roles where product is null) as by_operation
        on lower(coalesce(records.operation, records.name)) = by_operation.word
),

counted as (
    select
        *,
        -- An emitter that departs from the conventions unlisted can give itself
        -- away: by its total, or by counts that only the API's own meaning
        -- allows, under Anthropic's own names or for a Gemini model.
        coalesce(input_tokens, case when lower(operation) like '%embed%' then total_tokens end)
        + case
            when not cache_in_input
                or total_tokens = input_tokens + output_tokens + cached_tokens
                or (has_api_names and cached_tokens > input_tokens) then cached_tokens
            else 0
        end as all_input,
        output_tokens + case
            when not reasoning_in_output
                or total_tokens = input_tokens + output_tokens + reasoning_tokens
                or (reasoning_tokens > output_tokens and model like '%gemini%')
                then coalesce(reasoning_tokens, 0)
            else 0
        end as all_output,
        -- No call is free of tokens: all zeros stand for counts that never came.
        role in ('call', 'repeat', 'failure', 'agent', 'other')
        and not (role = 'agent' and signal = 'event')
        and coalesce(all_input, all_output) is not null
        and (coalesce(all_input, 0) <> 0 or coalesce(all_output, 0) <> 0 or cached_tokens <> 0)
            as claims_usage,
        coalesce(is_error, false) or not coalesce(is_success, true)
        or error_type is not null or role = 'failure' as is_failed
    from described
),

checked as (
    select
        *,
        case
            when signal = 'unreadable' then name
            when not claims_usage then null
            when least(
                input_tokens, cache_read_tokens, cache_write_tokens, cache_write_long_tokens,
                output_tokens, reasoning_tokens, tool_prompt_tokens, web_search_requests,
                compaction_input_tokens, compaction_output_tokens
            ) < 0 then 'a count is negative or not a whole number'
            when greatest(
                all_input, all_output, cached_tokens, tool_prompt_tokens, web_search_requests,
                compaction_input_tokens, compaction_output_tokens
            ) > 1000000000 then 'a count is over a billion'
            when cached_tokens > all_input then 'cached tokens exceed the input that includes them'
            when cache_write_long_tokens > coalesce(cache_write_tokens, 0)
                then 'long-lived cache writes exceed all cache writes'
            when reasoning_tokens > all_output
                then 'reasoning tokens exceed the output that includes them'
        end as problem
    from counted
),

classified as (
    select
        *,
        claims_usage and problem is null as has_usage,
        cast(floor(epoch_us(ended_at) / 60000000) as bigint) as end_minute,
        case
            when problem is not null then null
            when role = 'tool' then 'tool'
            when claims_usage then 'call'
            when role in ('call', 'failure') and is_failed then 'call'
            when role = 'call' and signal = 'span' and not calls_have_usage then 'call'
        end as kind,
        case
            when role = 'tool' then coalesce(
                tool,
                entity,
                case
                    when signal = 'span'
                        then nullif(regexp_replace(name, '^(execute_tool|.*tools/call) ?', ''), '')
                end
            )
            when decision is not null then tool
        end as tool_name
    from checked
)

select
    seq,
    signal,
    record_id,
    trace_id,
    span_id,
    case when signal = 'span' then parent_span_id else span_id end as parent_id,
    scope,
    name,
    span_kind,
    case when signal = 'metric' then ended_at else started_at end as noted_at,
    case
        when signal = 'event' and not is_transcript and duration_ms between 0 and 86400000
            then started_at - interval 1 millisecond * duration_ms
        else started_at
    end as started_at,
    case
        when signal = 'event' and is_transcript and duration_ms between 0 and 86400000
            then ended_at + interval 1 millisecond * duration_ms
        else ended_at
    end as ended_at,
    product,
    emitter_rank,
    overstates_totals,
    matches_by_counts,
    is_transcript,
    role,
    kind,
    problem,
    has_usage,
    is_failed,
    coalesce(is_copy, false) as is_copy,
    -- It may add up other spans' usage, tools and subagents included.
    has_usage and signal = 'span'
    and (role = 'agent' or (role = 'other' and response_id is null and product is null))
        as is_summary,
    -- It tells something about the other records of its conversation.
    conversation_id is not null and signal = 'event' and (
        role in ('context', 'thread', 'spawn')
        or prompt_spec_id is not null
        or coalesce(purpose = 'spawn', false)
    ) as is_mark,

    spec_id,
    resource_spec_id,
    repository_spec_id,
    prompt_spec_id,
    phase,
    agent,
    case
        when role = 'agent' and lower(operation) = 'agent'
            then regexp_replace(coalesce(entity, name), '\.run$', '')
        when name like 'agent_run [%]' then substring(name, 12, length(name) - 12)
        when role = 'agent' and name like 'invoke_agent %'
            then nullif(substring(name, 14), coalesce(request_model, ''))
    end as agent_in_name,
    resource_agent,
    agent_version,
    child_agent,
    spawned_agent,
    spawned_thread_id,
    conversation_id,
    thread_id,
    case
        when purpose is not null then purpose
        when role = 'call' and lower(operation) like '%embed%' then 'embeddings'
    end as purpose,
    user_name,
    user_id,
    repository,
    branch,
    worktree,
    coalesce(product, service) as service,
    case when product is null then instance end as instance,

    -- Outside coding agents, tool call ids such as `call_0` recur from trace to trace.
    case
        when kind = 'call' then response_id
        when kind = 'tool'
            then 'tool:' || tool_call_id
            || case
                when product is not null then ''
                -- Claude Code gives an MCP server the id of its call, but not its trace.
                when mcp_method is not null and left(tool_call_id, 6) = 'toolu_' then ''
                else coalesce(hex(trace_id), '')
            end
    end as own_id,
    case when kind = 'call' then request_id end as request_id,
    -- What two reports of one call have in common when one of them has no id.
    case
        when kind = 'tool' and product is not null then conversation_id || ' ' || case
            when hides_mcp_names and coalesce(mcp_server, mcp_method) is not null then 'mcp'
            else tool_name
        end
        when not has_usage then null
        when matches_by_counts then concat_ws(' ', all_input, cached_tokens, all_output)
        when product is not null then conversation_id || ' ' || cast(all_input as varchar)
        else concat_ws(' ', coalesce(instance, service), all_input, all_output, end_minute)
    end as fingerprint,
    -- Its twin may have ended a moment later, in the next minute.
    case
        when has_usage and product is null and second(ended_at) >= 57
            then concat_ws(' ', coalesce(instance, service), all_input, all_output, end_minute + 1)
    end as next_fingerprint,

    -- One maker's SDK can call another seller, whose bill the call is on.
    case
        when server_address is null then provider
        when server_address like '%aiplatform.%googleapis.com%' then 'gcp.vertex_ai'
        when server_address like '%.azure.com%' then 'azure'
        when server_address like '%bedrock%.amazonaws.com%' then 'aws.bedrock'
        when server_address like '%bedrock%.api.aws%' then 'aws.bedrock'
        when server_address like '%openrouter.ai%' then 'openrouter'
        when server_address like '%bigmodel.cn%' then 'zhipuai'
        when server_address like '%groq.com%' then 'groq'
        when server_address like '%api.together.%' then 'together'
        when server_address like '%fireworks.ai%' then 'fireworks'
        when server_address like '%cerebras.ai%' then 'cerebras'
        when server_address like '%githubcopilot.com%' then 'github-copilot'
        else provider
    end as provider,
    model,
    response_model is not null as has_response_model,
    nullif(request_model, model) as requested_model,
    audio_tokens > 0 as has_audio,
    case when has_usage then all_input end as all_input,
    case when has_usage then all_output end as all_output,
    cache_read_tokens,
    cache_write_tokens,
    cache_write_long_tokens,
    reasoning_tokens,
    tool_prompt_tokens,
    compaction_input_tokens,
    compaction_output_tokens,
    web_search_requests,
    effort,
    requested_tier,
    served_tier,
    speed,
    inference_geo,
    server_address,
    error_type,
    tools_hash,
    tools_sorted_hash,
    tools_size,
    system_hash,
    system_size,

    tool_name,
    tool_call_id,
    arguments_hash,
    arguments_size,
    result_size,
    result_tokens,
    original_tokens,
    overhead_tokens,
    coalesce(mcp_server, case when span_kind = 2 and mcp_method is not null then service end)
        as mcp_server,
    mcp_method,
    mcp_protocol_version,
    mcp_session_id,
    loaded_servers,
    hazard,

    evaluation_name,
    evaluation_label,
    evaluation_score,
    case when evaluation_name is not null then response_id end as judged_id,
    guardrail,
    gate,
    decision,
    decider,
    owasp_class,

    stream_id,
    token_type,
    temporality,
    value,
    sample_count
from classified
