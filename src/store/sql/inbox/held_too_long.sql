-- Up to $2 messages, of a format up to $3, that have waited longer than $1 for a case to be opened.
select id, identity, case_id, received_at, revision, status, tenant, unattributed, format,
       source, event_id, type, correlation_id, reason, handled, waits_for, counts
from inbox where waits_for is not null and received_at < now() - $1::interval and format <= $3
order by received_at limit $2
