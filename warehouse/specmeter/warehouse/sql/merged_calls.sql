-- One row a model call: each field from the best report that has it.
with

reports as not materialized (
    select
        staged.* replace (
            coalesce(staged.model, attributed.ancestor_model) as model,
            attributed.spec_id as spec_id,
            attributed.agent as agent,
            attributed.agent_version as agent_version,
            attributed.phase as phase,
            attributed.conversation_id as conversation_id,
            attributed.thread_id as thread_id,
            attributed.user_name as user_name,
            attributed.user_id as user_id,
            attributed.repository as repository,
            attributed.branch as branch
        ),
        ranked.call_key,
        ranked.is_alone,
        ranked.place,
        ranked.lead_seq,
        ranked.agrees,
        attributed.spec_rank,
        attributed.agent_rank,
        staged.branch = attributed.branch as has_own_branch,
        staged.role = 'agent' as is_agent_total
    from staged
    inner join (attributed inner join ranked on attributed.seq = ranked.seq)
        on staged.seq = attributed.seq
    where staged.kind = 'call'
),

merged as (
    select
        lead_seq as seq,
        min(call_key) as call_key,
        count(*) as reports,
        min(started_at) as started_at,
        arg_min(ended_at, case when ended_at > started_at then place else place + 1000 end)
            as ended_at,
        arg_min(trace_id, place) as trace_id,
        arg_min(span_id, place) as span_id,
        arg_min(spec_id, spec_rank * 1000000 + place) as spec_id,
        min(spec_rank) as spec_rank,
        arg_min(agent, agent_rank * 1000000 + place) as agent,
        arg_min(agent_version, place) as agent_version,
        arg_min(phase, place) as phase,
        arg_min(conversation_id, place) as conversation_id,
        arg_min(thread_id, place) as thread_id,
        arg_min(user_name, place) as user_name,
        arg_min(user_id, place) as user_id,
        arg_min(repository, place) as repository,
        arg_min(branch, case when has_own_branch then place else place + 1000000 end) as branch,
        arg_min(service, place) as service,
        arg_max(service, place) as other_service,
        min(requested_model) as requested_model,
        bool_or(has_audio) as has_audio,
        arg_min(product, place) as product,
        -- Every process and conversation that saw the call has it in its totals.
        min(instance) as instance,
        max(instance) as other_instance,
        arg_max(conversation_id, place) filter (where not is_copy) as other_conversation_id,
        arg_min(purpose, place) as purpose,
        bool_and(is_agent_total) as is_agent_total,
        bool_or(has_usage) as has_usage,
        bool_or(is_failed) as is_failed,
        arg_min(error_type, place) as error_type,
        arg_min(provider, place) as provider,
        arg_min(model, case when has_response_model then place else place + 1000000 end) as model,
        arg_min(effort, place) as effort,
        arg_min(requested_tier, place) as requested_tier,
        arg_min(served_tier, place) as served_tier,
        arg_min(speed, place) as speed,
        arg_min(inference_geo, place) as inference_geo,
        arg_min(server_address, place) as server_address,
        arg_min(all_input, place) as all_input,
        arg_min(all_output, place) as all_output,
        arg_min(cache_read_tokens, place) filter (where agrees) as cache_read_tokens,
        arg_min(cache_write_tokens, place) filter (where agrees) as cache_write_tokens,
        arg_min(cache_write_long_tokens, place) filter (where agrees) as cache_write_long_tokens,
        arg_min(reasoning_tokens, place) filter (where has_usage) as reasoning_tokens,
        max(tool_prompt_tokens) filter (where has_usage) as tool_prompt_tokens,
        max(compaction_input_tokens) filter (where has_usage) as compaction_input_tokens,
        max(compaction_output_tokens) filter (where has_usage) as compaction_output_tokens,
        max(web_search_requests) filter (where has_usage) as web_search_requests,
        arg_min(tools_hash, place) as tools_hash,
        arg_min(tools_sorted_hash, place) as tools_sorted_hash,
        arg_min(tools_size, place) as tools_size,
        arg_min(system_hash, place) as system_hash,
        arg_min(system_size, place) as system_size,
        arg_min(loaded_servers, place) as loaded_servers
    from reports
    where not is_alone
    group by lead_seq
    -- Most calls are reported once, and need no merging.
    union all by name
    select * from reports where is_alone
),

split as (
    select
        *,
        case when has_usage then coalesce(cache_read_tokens, 0) end as reads,
        case when has_usage then coalesce(cache_write_tokens, 0) end as writes
    from merged
)

select
    seq,
    case
        when is_failed and not has_usage then 'failed'
        -- Each report was possible alone, but they contradict each other.
        when reads + writes > all_input or cache_write_long_tokens > writes then 'impossible'
        else 'call'
    end as row_type,
    call_key as call_id,
    coalesce(reports, 1) as reports,
    started_at,
    ended_at,
    trace_id,
    span_id,
    spec_id,
    spec_rank,
    agent,
    agent_version,
    phase,
    conversation_id,
    thread_id,
    coalesce(user_name, user_id) as user_name,
    repository,
    branch,
    service,
    product,
    instance,
    nullif(other_instance, instance) as other_instance,
    nullif(other_service, service) as other_service,
    requested_model,
    has_audio,
    nullif(other_conversation_id, conversation_id) as other_conversation_id,
    coalesce(purpose, case when is_agent_total then 'agent_total' else 'chat' end) as purpose,
    case when is_failed then coalesce(error_type, 'error') end as error_type,
    coalesce(provider, '') as sent_provider,
    coalesce(model, '') as sent_model,
    effort,
    requested_tier,
    served_tier,
    speed,
    inference_geo,
    server_address,
    all_input - reads - writes + coalesce(tool_prompt_tokens, 0)
    + coalesce(compaction_input_tokens, 0) as uncached_input_tokens,
    reads as cache_read_tokens,
    writes as cache_write_tokens,
    case when writes = 0 then 0 when has_usage then cache_write_long_tokens end
        as cache_write_long_tokens,
    coalesce(all_output, case when purpose = 'embeddings' and has_usage then 0 end)
    + coalesce(compaction_output_tokens, 0) as output_tokens,
    case when reasoning_tokens <= all_output then reasoning_tokens end as reasoning_tokens,
    case when has_usage then web_search_requests end as web_search_requests,
    is_agent_total or (has_usage and compaction_input_tokens is not null) as is_total,
    true as has_cache_split,
    split.cache_read_tokens is not null as has_cache_counts,
    cast(null as bigint) as pruned_calls,
    cast(null as varchar) as remainder_of,
    tools_hash,
    tools_sorted_hash,
    tools_size,
    system_hash,
    system_size,
    loaded_servers
from split
where started_at >= (select pruned_before from horizon)
