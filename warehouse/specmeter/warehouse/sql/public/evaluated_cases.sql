with

results as (
    select
        *,
        case
            when judged_id is not null then 'response'
            when conversation_id is not null then 'conversation'
            else 'trace'
        end as judged,
        coalesce(judged_id, conversation_id, lower(hex(coalesce(trace_id, id)))) as case_id,
        case
            when error_type is not null then null
            when regexp_full_match(verdict, 'pass(ed)?|correct|relevant|success|true|yes|ok|good')
                then true
            when regexp_full_match(
                verdict, 'fail(ed|ure)?|(in|ir|not.)(correct|relevant)|false|no|bad'
            ) then false
            when score between 0 and 1 then score >= 0.5
        end as has_passed
    from stored_notes()
    where note = 'evaluation'
),

cases as (
    select
        case_id,
        judged,
        max(started_at) as evaluated_at,
        max(spec_id) as spec_id,
        max(agent) as agent,
        bool_and(has_passed) as has_passed,
        list_sort(list({ 'name': name, 'label': verdict, 'score': score })) as results
    from results
    group by case_id, judged
),

judged_calls as (
    select
        'response' as judged,
        call_id as case_id,
        spec_id, agent, agent_version, sent_model, team, cost_usd
    from stored_calls()
    where row_type = 'call' and call_id in (select case_id from cases where judged = 'response')
    union all
    select
        'conversation', conversation_id, spec_id, agent, agent_version, sent_model, team, cost_usd
    from stored_calls()
    where
        row_type = 'call'
        and conversation_id in (select case_id from cases where judged = 'conversation')
    union all
    select 'trace', lower(hex(trace_id)), spec_id, agent, agent_version, sent_model, team, cost_usd
    from stored_calls()
    where
        row_type = 'call'
        and trace_id in (select unhex(case_id) from cases where judged = 'trace')
),

-- A case goes by the agent and model that cost most in it.
costs as (
    select
        * exclude (cost_usd),
        sum(sum(cost_usd)) over (partition by judged, case_id) as case_usd
    from judged_calls
    group by judged, case_id, spec_id, agent, agent_version, sent_model, team
    qualify row_number() over (
        partition by judged, case_id
        order by sum(cost_usd) desc nulls last, sent_model, agent, agent_version, spec_id, team
    ) = 1
)

select
    case_id,
    judged,
    cases.evaluated_at,
    coalesce(costs.spec_id, cases.spec_id) as spec_id,
    coalesce(costs.agent, cases.agent) as agent,
    costs.agent_version,
    nullif(costs.sent_model, '') as model,
    costs.team,
    cases.has_passed,
    cases.results,
    costs.case_usd as cost_usd
from cases
left join costs using (judged, case_id)
