-- One row a call that could use a prompt cache, beside what the call before it
-- in its thread left there. Every call passes here, so the rows are narrow.
with

-- The first pattern that a model's name contains applies. An automatic cache
-- takes the whole prompt, and may not report that as a write.
rules (place, pattern, short_seconds, long_seconds, minimum_tokens, is_automatic) as (
    values
    (1, 'haiku.4.5|opus.4.[56]', 300, 3600, 4096, false),
    (2, 'opus.4.7|3.haiku|3.5.haiku', 300, 3600, 2048, false),
    (3, 'fable|mythos|opus.5|(sonnet|haiku).5[.-][5-9]', 300, 3600, 512, false),
    (4, 'claude', 300, 3600, 1024, false),
    (5, 'gpt.(5\.[6-9]|[6-9])', 1800, 43200, 1024, true),
    (6, 'gemini.2', 300, null, 2048, true),
    (7, 'gemini', 300, null, 4096, true),
    (8, 'gpt|\bo[134]\b|glm|deepseek|grok|kimi', 300, null, 1024, true),
    (9, '', 300, null, null, false)
),

caches as (
    select distinct on (sent_model) models.sent_model, rules.* exclude (place, pattern)
    from models
    inner join rules on regexp_matches(lower(models.sent_model), rules.pattern)
    order by rules.place
),

turns as (
    select
        seq,
        started_at,
        ended_at,
        hash(call_id) as tiebreak,
        short_seconds,
        long_seconds,
        -- The tools and the system prompt. Four characters a token errs on the
        -- low side. A size without a hash may be that of only a part.
        case
            when system_hash is not null then system_size // 4 + coalesce(tools_size, 0) // 4
        end as fixed_tokens,
        cache_read_tokens as reads,
        cache_write_tokens as writes,
        uncached_input_tokens + reads + writes as inputs,
        reads + writes = 0 and coalesce(inputs < minimum_tokens, false) as is_short,
        is_automatic and writes = 0 and not is_short as is_inferred,
        case when is_inferred then inputs else reads + writes end as cached,
        has_cache_counts,
        conversation_id is not null as has_conversation,
        -- Each side call stands alone, as does a call that uses no cache. Where
        -- only a trace joins calls, another system prompt is another thread.
        case
            when purpose <> 'chat' or cached = 0 or (conversation_id is null and trace_id is null)
                then hash(call_id)
            else hash(
                conversation_id,
                case when conversation_id is null then trace_id end,
                thread_id,
                case when product is null or thread_id is null then agent end,
                case when conversation_id is null and agent is null then system_hash end
            )
        end as thread
    from thread_calls
    inner join caches using (sent_model)
    where row_type = 'call' and purpose <> 'embeddings' and not is_total
        -- One absurd count must not overflow a sum, which would stop its batch.
        and inputs between 1 and 1000000000
)

select
    * exclude (tiebreak),
    row_number() over in_order as turn,
    lag(cached) over in_order as left_cached,
    date_diff('millisecond', lag(started_at) over in_order, started_at) as idle_ms,
    lead(reads) over in_order as next_reads,
    max(started_at) over (partition by thread) as last_at,
    lead(started_at) over in_order < ended_at as is_overtaken
from turns
window in_order as (partition by thread order by started_at, tiebreak)
