with

sized as (
    select
        agent,
        uncached_input_tokens + cache_read_tokens + cache_write_tokens as input,
        -- An estimate cannot exceed the input that was metered.
        if(tools_size >= 0, least(cast(ceil(tools_size / 3.5) as bigint), input), null)
            as definitions,
        if(
            system_size >= 0,
            least(cast(ceil(system_size / 3.5) as bigint), input - coalesce(definitions, 0)),
            null
        ) as instructions
    from calls
    where coalesce(tools_size, system_size) is not null and input > 0
)

select
    agent,
    count(*) as calls,
    cast(sum(input) as bigint) as input_tokens,
    cast(sum(definitions) as bigint) as definition_tokens,
    sum(definitions) / sum(input) filter (where definitions is not null) as definitions_ratio,
    cast(sum(instructions) as bigint) as instruction_tokens,
    sum(instructions) / sum(input) filter (where instructions is not null) as instructions_ratio
from sized
group by agent
