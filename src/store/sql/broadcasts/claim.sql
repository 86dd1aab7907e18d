-- Leases for $1 the event, of a format up to $2, that has waited longest. Only the earliest of a line is taken.
with claimed as (
    update broadcasts set due_at = now() + $1::interval, lease = lease + 1
    where message = (
        select message from broadcasts b
        where due_at <= now() and (select true from broadcasts where line = b.line and message < b.message limit 1) is null
          and (select format from inbox where id = b.message) <= $2
        order by due_at limit 1 for update skip locked)
    returning message, lease, progress
)
select id, identity, case_id, received_at, revision, status, tenant, unattributed, format,
       source, event_id, type, correlation_id, reason, handled, waits_for, counts, lease, progress
from claimed, lateral (select * from inbox where id = message limit 1) record
