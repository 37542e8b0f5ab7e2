-- One row a model call or tool call, with its thread and its place there.
-- A turn is a call that sends the thread's history. Rates are in 10^-12 dollars
-- a token: `fresh_rate` for new input, `held_rate` for input sent before.
-- A `plan_` amount is the list value of what a flat plan does not charge.
with

rates as (
    select
        price_id,
        billing_mode,
        try_cast(input_usd * 1000000000000 as bigint) as input,
        try_cast(read_usd * 1000000000000 as bigint) as read,
        try_cast(write_usd * 1000000000000 as bigint) as write,
        try_cast(write_long_usd * 1000000000000 as bigint) as long_write
    from cache_rates
),

happenings as (
    select
        seq,
        conversation_id,
        trace_id,
        thread_id,
        spec_id,
        agent,
        started_at,
        hash(call_id) >> 1 as tie,
        if(tier <> 'batch' and not is_total, epoch_ms(ended_at) - epoch_ms(started_at), 0)
            as duration_ms,
        row_type = 'call' and purpose = 'chat' as is_turn,
        call_id,
        sent_model as model,
        team,
        uncached_input_tokens + cache_read_tokens + cache_write_tokens as input_tokens,
        output_tokens,
        cost_usd,
        billing_mode = 'plan' as is_on_plan,
        if(is_on_plan, cost_usd + discount_usd, 0) as plan_usd,
        case
            when cache_write_long_tokens > 0 then rates.long_write
            when cache_write_tokens > 0 then rates.write
            else rates.input
        end as fresh,
        -- What a missed cache costs beyond a read belongs to the miss.
        if(cache_read_tokens + cache_write_tokens > 0, rates.read, rates.input) as held
    from thread_calls
    left join rates using (price_id, billing_mode)
    union all by name
    select
        seq,
        conversation_id,
        trace_id,
        thread_id,
        spec_id,
        agent,
        started_at,
        -- A tool that begins with a call was asked for by that call.
        hash(record_id, trace_id, span_id) | cast(9223372036854775808 as ubigint) as tie,
        duration_ms,
        false as is_turn,
        tool,
        mcp_server,
        error_type is not null as has_failed,
        if(arguments_hash is null, null, hash(tool, arguments_hash, arguments_size, result_size))
            as signature,
        coalesce(result_tokens, cast(ceil(result_size / 3.5) as bigint)) as result_tokens,
        original_tokens,
        overhead_tokens
    from thread_tools
)

select
    * exclude (trace_id, thread_id, tie, is_on_plan, fresh, held),
    if(is_on_plan, 0, fresh) as fresh_rate,
    if(is_on_plan, 0, held) as held_rate,
    if(not is_on_plan, 0, fresh) as plan_fresh_rate,
    if(not is_on_plan, 0, held) as plan_held_rate,
    case
        when conversation_id is not null then hash(conversation_id)
        when trace_id is not null then hash(trace_id)
        else hash(seq)
    end as conversation,
    hash(conversation, thread_id, agent) as thread,
    cast(epoch_us(started_at) as hugeint) * 18446744073709551616 + tie as place
from happenings
