-- How many conversations worked on a SPEC, and whether their usage is surely its own.
-- It is not when the SPEC was inferred, and the conversation also worked on another.
with stints as (
    select
        spec_id,
        conversation_id,
        bool_or(spec_source in ('branch', 'worktree', 'prompt')) as is_inferred,
        count(*) over (partition by conversation_id) > 1 as is_shared
    from calls
    where spec_id is not null and conversation_id is not null
    group by spec_id, conversation_id
)

select
    spec_id,
    count(*) as sessions,
    not bool_or(is_inferred and is_shared) as is_confident
from stints
group by spec_id
