-- One row a report that ancestry shows to be no call of its own. It repeats
-- the report at `partner_seq`; without one, it adds up those beneath it.
with

reports as not materialized (
    select
        staged.seq,
        staged.kind,
        staged.scope,
        staged.span_kind,
        staged.trace_id,
        staged.started_at,
        staged.ended_at,
        staged.is_summary,
        staged.purpose,
        coalesce(staged.record_id, staged.span_id) as tiebreak,
        staged.own_id,
        staged.model,
        staged.has_usage,
        staged.is_failed,
        staged.all_input,
        staged.all_output,
        staged.tool_name,
        staged.mcp_method,
        attributed.summary_seq,
        attributed.wrapper_seq,
        attributed.empty_wrapper_seq,
        attributed.tool_seq
    from staged
    inner join attributed on staged.seq = attributed.seq
    where staged.kind is not null
),

-- An agent's total may also count earlier runs or its subagents, so it is
-- trusted only when no call beneath it has usage, lone embeddings aside.
covering as (
    select distinct summary_seq as seq
    from reports
    where has_usage and summary_seq is not null and purpose is distinct from 'embeddings'
    union
    select summary.seq
    from reports
    inner join (select * from reports where is_summary) as summary
        on reports.summary_seq = summary.seq
    group by summary.seq, summary.all_input
    having sum(reports.all_input) >= summary.all_input
),

-- Some frameworks put the calls beside their agent span rather than beneath it.
summaries as (
    select seq from covering
    union all
    select summary.seq
    from reports
    inner join (
        select * from reports where is_summary and seq not in (select seq from covering)
    ) as summary
        on reports.trace_id = summary.trace_id
        and reports.started_at between summary.started_at and summary.ended_at
    where reports.has_usage and not reports.is_summary and reports.wrapper_seq is null
    group by summary.seq, summary.all_input
    having sum(reports.all_input) = summary.all_input
),

-- Few reports lie under another, so those that do are set apart first.
nested as (
    select * from reports where wrapper_seq >= 0 or tool_seq >= 0
),

enclosing as (
    select *
    from reports
    where seq in (select wrapper_seq from nested union all select tool_seq from nested)
),

wrapped as (
    select
        wrapper.seq,
        wrapper.own_id,
        wrapper.all_input,
        child.seq as child_seq,
        child.started_at,
        child.tiebreak,
        child.all_input as child_input,
        coalesce(wrapper.model = child.model, true) as is_same_model,
        coalesce(
            wrapper.own_id = child.own_id
            or wrapper.all_input = child.all_input
            or (wrapper.all_output = child.all_output and child.all_output > 0 and is_same_model),
            false
        ) as is_same_call
    from nested as child
    inner join enclosing as wrapper on child.wrapper_seq = wrapper.seq
    where child.has_usage
),

-- A span around calls stays a call if it neither repeats nor contains them.
wrappers as (
    select
        seq,
        arg_min(child_seq, (started_at, tiebreak)) filter (where is_same_call) as partner_seq
    from wrapped
    group by seq, own_id, all_input
    having
        bool_or(is_same_call)
        or all_input = sum(child_input)
        or (own_id is null and bool_and(is_same_model) and all_input > sum(child_input))
),

empty_wrappers as (
    select
        empty_wrapper_seq as seq,
        case when count(*) = 1 then min(seq) end as partner_seq
    from reports
    where kind = 'call' and empty_wrapper_seq >= 0
    group by empty_wrapper_seq
),

-- The inner layer missed the usage that the outer one saw.
empty_children as (
    select
        child.seq,
        child.wrapper_seq as partner_seq
    from nested as child
    inner join enclosing as wrapper on child.wrapper_seq = wrapper.seq
    where
        child.kind = 'call' and not child.has_usage and not child.is_failed
        and coalesce(child.own_id = wrapper.own_id, true)
        and child.seq not in (select seq from empty_wrappers)
),

-- A framework, an MCP client and an MCP server each make a span of one tool call.
inner_tools as (
    select
        child.seq,
        parent.seq as partner_seq
    from nested as child
    inner join enclosing as parent on child.tool_seq = parent.seq
    where
        child.kind = 'tool'
        and coalesce(child.own_id = parent.own_id, true)
        and (
            (parent.span_kind = 3 and parent.mcp_method is not null and child.span_kind = 2)
            or (
                (child.scope <> parent.scope or child.span_kind <> parent.span_kind)
                and (
                    right(parent.tool_name, length(child.tool_name)) = child.tool_name
                    or right(child.tool_name, length(parent.tool_name)) = parent.tool_name
                )
            )
        )
)

select seq, cast(null as bigint) as partner_seq from summaries
union all
select seq, partner_seq from wrappers
union all
select seq, partner_seq from empty_wrappers
union all
select seq, partner_seq from empty_children
union all
select seq, partner_seq from inner_tools
