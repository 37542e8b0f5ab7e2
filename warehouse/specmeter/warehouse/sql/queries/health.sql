-- One row a thing that keeps a total from being whole or exact, with its next step.
with

-- Attributes are slow to read, and a fault in a sender shows in its latest records.
latest as (
    select *
    from stored_records()
    where seq > (select max(seq) - 200000 from stored_records())
),

strange_counts as (
    select scope, key as name
    from (
        select scope, input_tokens, output_tokens, unnest(map_entries(attributes), recursive := true)
        from latest
        where signal <> 'metric'
    )
    where
        input_tokens is null and output_tokens is null
        and regexp_matches(key, '(?i)(input|prompt|output|completion).?tokens?(.?count)?$')
        and not regexp_matches(key, '(?i)max|aggregated|count_tokens|limit|^codex\.|^pydantic_ai\.')
        and try_cast(value as double) > 0
    union all
    select scope, name
    from latest
    where
        signal = 'metric'
        and regexp_matches(name, '(?i)token.?(usage|count)|usage.*token')
        and name not in (select metric from stored_totals())
)

select
    'unpriced' as topic,
    concat_ws(' ', provider, coalesce(nullif(sent_model, ''), '(no model)')) as subject,
    cost_note as detail,
    count(*) as records,
    cast(null as decimal(38, 12)) as list_usd,
    case
        when uncached_input_tokens is null and output_tokens is null
            then 'Have the sender report usage; an OpenAI stream needs stream_options.include_usage.'
        when not has_cache_split then 'Export spans or log events as well as metrics.'
        when sent_model = '' then 'Have the sender set gen_ai.request.model.'
        else 'Run `specmeter prices update`, or add a [[price]] rule to specmeter.toml.'
    end as next_step
from stored_calls()
where cost_basis = 'unpriced' and row_type in ('call', 'remainder')
group by all

union all
select
    'unattributed',
    concat_ws(' ', coalesce(service, '(no service)'), repository, branch),
    'no SPEC',
    sum(calls),
    sum(list_usd),
    case
        when branch is not null
            then 'Run `specmeter assign SPEC --branch ...`, or add a pattern under [specs].'
        when service in ('claude-code', 'codex', 'gemini-cli')
            then 'Run `specmeter import` to learn the branch, or start it with `specmeter run`.'
        else 'Wrap the work in spec(...), or start it with `specmeter run --spec`.'
    end
from usage_detail
where spec_id is null
group by service, repository, branch

union all
select
    'assumed',
    concat_ws(' ', coalesce(service, '(no service)'), provider),
    cost_note,
    count(*),
    sum(list_usd),
    case
        when row_type = 'remainder' then 'Export log events or spans, or run `specmeter import`.'
        when service in ('claude-code', 'codex', 'gemini-cli')
            then 'Run `specmeter import`; if that does not settle it, reconcile with the bill.'
        else 'Record these calls with specmeter''s `record`, or check the rate with `specmeter prices`.'
    end
from stored_calls()
where cost_basis = 'assumed' and row_type in ('call', 'remainder')
group by all

union all
select
    'set aside',
    concat_ws(' ', service, scope),
    reason,
    count(*),
    null,
    case
        when reason like '%that includes them'
            then 'If this sender counts them apart, say so in a [[dialect]] rule in specmeter.toml.'
        else 'See `select * from set_aside`, and mend the sender.'
    end
from set_aside
group by all

union all
select
    'not understood',
    scope,
    name || ' looks like usage, but is not counted',
    count(*),
    null,
    'If no other record reports these calls, have the sender use the gen_ai.usage.* names.'
from strange_counts
group by all

union all
select
    'dropped',
    coalesce(service, '(no service)'),
    'the sender could not deliver all its telemetry',
    cast(sum(dropped) as bigint),
    null,
    'Keep `specmeter serve` running while agents work; the bill will show what is missing.'
from (
    select service, max(value) as dropped
    from stored_records()
    where signal = 'metric' and name = 'specmeter.telemetry.dropped' and value between 1 and 1e15
    group by service, stream_id, started_at
)
group by service

order by topic desc, list_usd desc nulls last, records desc, subject
