-- Each import or restoration claims days. The latest claim stands: on the whole
-- day, or on its own workspaces only.
with

claims as (
    select *, if(kind = 'typed', import_id, kind) as rival
    from ledger_bill_claims()
    qualify step > coalesce(max(step) filter (is_removal) over (partition by import_id), 0)
)

select import_id, provider, account, kind, month, day, workspace
from claims
qualify
    step = max(step) over (partition by provider, account, rival, month, day, workspace)
    and step >= coalesce(
        max(step) filter (is_whole_day) over (partition by provider, account, rival, month, day), 0
    )
