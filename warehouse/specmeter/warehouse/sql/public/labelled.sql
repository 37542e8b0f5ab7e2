-- One row a record, with the SPEC and agent that it was given. The public
-- `spans`, `events` and `metric_points` are cut from it.
select
    records.* exclude (spec_id, agent, record_id, trace_id, span_id, parent_span_id, resource),
    coalesce(
        lower(hex(record_id)),
        md5(hex(trace_id) || hex(span_id) || cast(epoch_us(started_at) as varchar))
    ) as record_id,
    lower(hex(trace_id)) as trace_id,
    lower(hex(span_id)) as span_id,
    lower(hex(parent_span_id)) as parent_span_id,
    case
        when labels.seq is null then coalesce(records.spec_id, resource_spec_id)
        else labels.spec_id
    end as spec_id,
    case when labels.seq is null then records.agent else labels.agent end as agent,
    coalesce(response_model, request_model) as model,
    cast(cast(resource as json) as map(varchar, varchar)) as resource,
    labels.problem
from stored_records() as records
left join stored_labels() as labels on records.seq = labels.seq
