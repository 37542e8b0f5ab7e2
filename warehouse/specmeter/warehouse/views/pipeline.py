"""What has arrived, and what was left out."""

ARRIVED = """
    select cast(coalesce(sum(records), 0) as bigint) as records, max(last_at) as last_at,
        count(distinct (service, user_name)) as senders
    from senders
"""

SET_ASIDE = """
    select started_at, service, name, model, reason, record_id
    from set_aside
    order by started_at desc
    limit 1000
"""
