-- One row a record: hashes of all that the models join records on. Zero is none.
select
    cast(seq as ubigint) as seq,
    if(trace_id is null, 0, hash(trace_id)) as trace,
    if(record_id is null, 0, hash(record_id)) as record,
    case
        when own_id is null then 0
        -- An id that holds only within its trace needs no key beside the trace's.
        when kind = 'tool' and ends_with(own_id, hex(trace_id)) then hash(trace_id)
        else hash(own_id)
    end as id,
    if(request_id is null, 0, hash(request_id)) as request,
    if(fingerprint is null, 0, hash(fingerprint)) as fingerprint,
    if(next_fingerprint is null, 0, hash(next_fingerprint)) as next_fingerprint,
    if(conversation_id is null or product is null, 0, hash(conversation_id)) as conversation,
    if(thread_id is null, 0, hash(thread_id)) as thread
from keyed
