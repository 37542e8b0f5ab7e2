-- One row a conversation that a staged call or tool call is in, or was in.
select conversation_id from calls where conversation_id is not null
union
select conversation_id from tool_calls where conversation_id is not null
union
select conversation_id
from stored_calls
where conversation_id is not null and seq in (select seq from restaged)
union
select conversation_id
from stored_tool_calls
where conversation_id is not null and seq in (select seq from restaged)
